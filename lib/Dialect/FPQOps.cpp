//===- FPQOps.cpp - Ops of the fpq dialect --------------------------------===//

#include "fpq/Dialect/FPQ.h"
#include "fpq/Format/Hadamard.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMTypes.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Interfaces/ViewLikeInterface.h"

using namespace mlir;
using namespace mlir::fpq;

#define GET_OP_CLASSES
#include "fpq/Dialect/FPQOps.cpp.inc"

RankedTensorType fpq::getLogicalType(Value value) {
  if (auto quantized = dyn_cast<QuantizedTensorType>(value.getType()))
    return quantized.getLogicalType();
  return cast<RankedTensorType>(value.getType());
}

Scheme fpq::getSchemeOf(Value value) {
  if (auto quantized = dyn_cast<QuantizedTensorType>(value.getType()))
    return quantized.getScheme();
  return Scheme::getBare(*getElementOf(getElementTypeOrSelf(value)));
}

OpFoldResult fpq::getLogicalSize(OpBuilder &builder, Location loc, Value value,
                                 int64_t dim) {
  auto type = dyn_cast<QuantizedTensorType>(value.getType());
  if (!type)
    return tensor::getMixedSize(builder, loc, value, dim);
  if (int64_t size = type.getShape()[dim]; ShapedType::isStatic(size))
    return builder.getIndexAttr(size);
  Value index = arith::ConstantIndexOp::create(builder, loc, dim);
  return DimOp::create(builder, loc, value, index).getResult();
}

SmallVector<OpFoldResult> fpq::getLogicalSizes(OpBuilder &builder, Location loc,
                                               Value value) {
  return llvm::map_to_vector(
      llvm::seq(getLogicalType(value).getRank()),
      [&](int64_t dim) { return getLogicalSize(builder, loc, value, dim); });
}

/// Checks that `actual` are the `expected` parts, and sizes, of `type`.
static LogicalResult verifyStorage(Operation *op, QuantizedTensorType type,
                                   TypeRange expected, TypeRange actual) {
  if (expected.size() != actual.size())
    return op->emitOpError()
           << "expected " << type << " to be stored as " << expected.size()
           << " values (" << expected << "), but got " << actual.size();
  SmallVector<PartLayout> parts =
      type.getPartLayouts().toList(type.getScheme());
  for (auto [index, want, got] : llvm::enumerate(expected, actual))
    if (want != got)
      return op->emitOpError()
             << "expected the "
             << (index < parts.size() ? parts[index].name : "size") << " of "
             << type << " to be " << want << ", but got " << got;
  return success();
}

LogicalResult ConstantOp::verify() {
  if (!getType().getLogicalType().hasStaticShape()) // C1
    return emitOpError() << "expected a static shape, but got " << getType();
  auto types = llvm::map_to_vector(
      getParts().getAsRange<ElementsAttr>(),
      [](ElementsAttr part) -> Type { return part.getType(); });
  if (failed(verifyStorage(*this, getType(), getType().getPartTypes(),
                           types))) // C2
    return failure();

  for (auto [part, layout] : llvm::zip_equal(
           getParts(),
           getType().getPartLayouts().toList(getType().getScheme()))) {
    auto resource = dyn_cast<DenseResourceElementsAttr>(part);
    if (!resource || !resource.getRawHandle().getBlob())
      continue;
    int64_t expected = layout.getByteSize(getType().getShape());
    if (static_cast<int64_t>(resource.getData().size()) != expected) // C3
      return emitOpError() << "expected " << expected << " bytes in blob '"
                           << resource.getRawHandle().getKey() << "', but got "
                           << resource.getData().size();
  }
  return success();
}

void QuantizeOp::build(OpBuilder &builder, OperationState &state,
                       QuantizedTensorType type, Value input,
                       const QuantizeOptions &options) {
  bool stochastic = options.rounding == Rounding::Stochastic;
  build(builder, state, type, input, /*scale=*/nullptr, /*offset=*/nullptr,
        options.rule == ScaleRule::Floor
            ? nullptr
            : builder.getAttr<ScaleRuleAttr>(options.rule),
        stochastic ? builder.getAttr<RoundingAttr>(options.rounding) : nullptr,
        stochastic
            ? builder.getI64IntegerAttr(static_cast<int64_t>(options.seed))
            : nullptr);
}

static LogicalResult verifyGivenScale(QuantizeOp op) {
  const Scheme &scheme = op.getType().getScheme();
  if (!scheme.getScale() || scheme.getNestedRun())
    return op.emitOpError()
           << "cannot be given a scale: " << stringifyScheme(scheme) << " has "
           << (scheme.getScale() ? "nested" : "no") << " scales";
  if (scheme.hasOffsets() || scheme.getSuperBlockSize())
    return op.emitOpError()
           << "cannot be given a scale: those of " << stringifyScheme(scheme)
           << " are fitted together with its other parts";
  if (op.hasGivenBlockScales() && op.getScaleRule())
    return op.emitOpError("has both given scales and a rule to choose them");
  Parts<RankedTensorType> parts = op.getType().getNamedPartTypes();
  RankedTensorType all = op.hasGivenBlockScales() ? parts.scales : parts.global;
  RankedTensorType one = all.clone(ArrayRef<int64_t>());
  if (Type given = op.getScale().getType(); given != all && given != one)
    return op.emitOpError()
           << "expected a given scale of type " << all
           << (all == one ? "" : ", or of rank 0") << ", but got " << given;
  return success();
}

LogicalResult QuantizeOp::verify() {
  if (getType().getLogicalType() != getInput().getType()) // C1
    return emitOpError() << "expected a result that stands for "
                         << getInput().getType() << ", but got " << getType();
  if (std::optional<ScaleRule> rule = getScaleRule()) // C2
    if (llvm::Error error = verifyScaleRule(*rule, getType().getScheme()))
      return emitOpError() << toString(std::move(error));
  if ((getSeed() || getOffset()) && getRounding() != Rounding::Stochastic) // C3
    return emitOpError(
        "has a seed or an offset, but its rounding is not stochastic");
  return getScale() ? verifyGivenScale(*this) : success(); // C4
}

QuantizeOptions QuantizeOp::getOptions() {
  return {getScaleRule().value_or(ScaleRule::Floor),
          getRounding().value_or(Rounding::Nearest), getSeed().value_or(0)};
}

LogicalResult DequantizeOp::verify() {
  if (getInput().getType().getShape() != getType().getShape()) // C1
    return emitOpError() << "expected a result with the shape of "
                         << getInput().getType() << ", but got " << getType();
  return success();
}

LogicalResult GatherOp::verify() {
  ArrayRef<int64_t> table = getTable().getType().getShape();
  if (table.size() < 2) // C1
    return emitOpError() << "expected a table of rank 2 or more, but got "
                         << getTable().getType();
  SmallVector<int64_t> shape(getIndices().getType().getShape());
  llvm::append_range(shape, table.drop_front());
  if (getType().getShape() != ArrayRef(shape)) // C2
    return emitOpError() << "expected the result " << getType().clone(shape)
                         << ", but got " << getType();
  return success();
}

LogicalResult HadamardOp::verify() {
  int64_t size = getSizeAttr().getInt();
  if (size < 1 || size > kMaxHadamardSize || !llvm::isPowerOf2_64(size)) // C1
    return emitOpError() << "expected a size that is a power of two, up to "
                         << kMaxHadamardSize << ", but got " << size;
  ArrayRef<int64_t> shape = getType().getShape();
  if (shape.empty() ||
      (ShapedType::isStatic(shape.back()) && shape.back() % size != 0)) // C2
    return emitOpError() << "expected rows that are whole runs of " << size
                         << ", but got " << getType();
  std::optional<ArrayRef<int8_t>> signs = getSigns();
  if (signs && (static_cast<int64_t>(signs->size()) != size ||
                llvm::any_of(*signs, [](int sign) {
                  return std::abs(sign) != 1;
                }))) // C3
    return emitOpError() << "expected " << size << " signs, each 1 or -1";
  return success();
}

LogicalResult AssembleOp::verify() {
  return verifyStorage(*this, getType(), getType().getStorageTypes(),
                       getStorage().getTypes()); // C1
}

LogicalResult DisassembleOp::verify() {
  QuantizedTensorType type = getInput().getType();
  return verifyStorage(*this, type, type.getPartTypes(),
                       getResultTypes()); // C1
}

LogicalResult DimOp::verify() {
  std::optional<int64_t> index = getConstantIntValue(getIndex());
  int64_t rank = getInput().getType().getRank();
  if (index && (*index < 0 || *index >= rank)) // C1
    return emitOpError() << "expected an index below the rank, " << rank
                         << ", but got " << *index;
  return success();
}

LogicalResult PackOp::verify() {
  QuantizedTensorType type = getType();
  QuantizedTensorType plain = getInput().getType();
  if (!type.getPacking() || type.getLogicalType() != plain.getLogicalType() ||
      type.getScheme() != plain.getScheme().withoutNesting()) // C1
    return emitOpError() << "expected " << plain
                         << " with a packed layout, but got " << type;
  return success();
}

LogicalResult AssertOp::verify() {
  size_t expected = getDetail().count("{}");
  if (getValues().size() != expected) // C1
    return emitOpError() << "expected " << expected
                         << " values for its detail, but got "
                         << getValues().size();
  return success();
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  // Upstream's nearest-symbol lookup fails inside an unregistered function op.
  auto module = (*this)->getParentOfType<ModuleOp>();
  auto kernel =
      module
          ? symbols.lookupSymbolIn<FunctionOpInterface>(module, getKernelAttr())
          : nullptr;
  if (!kernel)
    return emitOpError() << "found no function " << getKernelAttr();
  ArrayRef<Type> parameters = kernel.getArgumentTypes();
  size_t expected = getKernelOperands().size() + 2;
  if (parameters.size() != expected) // C1
    return emitOpError() << "expected a kernel with " << expected
                         << " parameters, but got " << parameters.size();
  for (auto [operand, parameter] :
       llvm::zip(getKernelOperands().getTypes(), parameters))
    if (operand != parameter &&
        !(isa<ShapedType>(operand) && isa<LLVM::LLVMPointerType>(parameter)))
      return emitOpError() << "cannot pass " << operand << " as " << parameter;
  return success();
}

void LaunchOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  // A kernel with no output is there for its assertions.
  if (getNumDpsInits() == 0)
    effects.emplace_back(MemoryEffects::Write::get());
  for (OpOperand &operand : getOperation()->getOpOperands()) {
    if (!isa<BaseMemRefType>(operand.get().getType()))
      continue;
    effects.emplace_back(MemoryEffects::Read::get(), &operand);
    if (isDpsInit(&operand))
      effects.emplace_back(MemoryEffects::Write::get(), &operand);
  }
}
