//===- FPQOps.cpp - Ops of the fpq dialect --------------------------------===//

#include "fpq/Dialect/IR/FPQ.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMTypes.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;
using namespace mlir::fpq;

#define GET_OP_CLASSES
#include "fpq/Dialect/IR/FPQOps.cpp.inc"

RankedTensorType fpq::getLogicalType(Value value) {
  if (auto quantized = dyn_cast<QuantizedTensorType>(value.getType()))
    return quantized.getLogicalType();
  return cast<RankedTensorType>(value.getType());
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

LogicalResult QuantizeOp::verify() {
  if (getType().getLogicalType() != getInput().getType()) // C1
    return emitOpError() << "expected a result that stands for "
                         << getInput().getType() << ", but got " << getType();
  std::optional<StringRef> name = getScaleRule();
  if (!name)
    return success();
  FailureOr<ScaleRule> rule =
      diagnose(parseScaleRule(*name), [&] { return emitOpError(); }); // C2
  if (failed(rule))
    return failure();
  if (llvm::Error error = verifyScaleRule(*rule, getType().getScheme()))
    return emitOpError() << toString(std::move(error));
  return success();
}

ScaleRule QuantizeOp::getRule() {
  std::optional<StringRef> name = getScaleRule();
  return name ? cantFail(parseScaleRule(*name)) : ScaleRule::Floor;
}

LogicalResult DequantizeOp::verify() {
  if (getInput().getType().getShape() != getType().getShape()) // C1
    return emitOpError() << "expected a result with the shape of "
                         << getInput().getType() << ", but got " << getType();
  return success();
}

bool MatmulOp::isBatched() { return getLogicalType(getRhs()).getRank() > 2; }

SmallVector<MatmulOp::SharedSize> MatmulOp::getSharedSizes() {
  OpOperand *lhs = &getLhsMutable();
  OpOperand *rhs = &getRhsMutable();
  OpOperand *init = &getInitMutable();
  int64_t rank = getType().getRank();
  int64_t rhsRank = getLogicalType(getRhs()).getRank();
  SmallVector<SharedSize> sizes = {{"K", lhs, rank - 1, rhs, rhsRank - 1},
                                   {"M", lhs, rank - 2, init, rank - 2},
                                   {"N", rhs, rhsRank - 2, init, rank - 1}};
  for (int64_t dim = 0; dim < rank - 2; ++dim) {
    sizes.push_back({"leading size", lhs, dim, init, dim});
    if (isBatched()) {
      sizes.push_back({"leading size", lhs, dim, rhs, dim});
      sizes.push_back({"leading size", rhs, dim, init, dim});
    }
  }
  return sizes;
}

LogicalResult MatmulOp::verify() {
  int64_t rank = getLogicalType(getLhs()).getRank();
  int64_t rhsRank = getLogicalType(getRhs()).getRank();
  if (rank < 2 || rank != getType().getRank()) // C1
    return emitOpError() << "expected the left operand and the result to have "
                            "the same rank, of 2 or more, but got "
                         << rank << " and " << getType().getRank();
  if (rhsRank != 2 && rhsRank != rank) // C2
    return emitOpError() << "expected the right operand to have rank 2 or the "
                            "left one's rank, but got "
                         << rhsRank;
  for (const SharedSize &size : getSharedSizes()) { // C3
    Value first = size.first->get();
    Value second = size.second->get();
    int64_t a = getLogicalType(first).getDimSize(size.firstDim);
    int64_t b = getLogicalType(second).getDimSize(size.secondDim);
    if (failed(verifyCompatibleDims({a, b})))
      return emitOpError() << "expected the same " << size.name << " in "
                           << first.getType() << " and " << second.getType()
                           << ", but got " << a << " and " << b;
  }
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
  if (!type.getPacking() ||
      QuantizedTensorType::get(type.getLogicalType(), type.getScheme()) !=
          getInput().getType()) // C1
    return emitOpError() << "expected " << getInput().getType()
                         << " with a packed layout, but got " << type;
  return success();
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto kernel = symbols.lookupNearestSymbolFrom<FunctionOpInterface>(
      *this, getKernelAttr());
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
  for (OpOperand &operand : getOperation()->getOpOperands()) {
    if (!isa<BaseMemRefType>(operand.get().getType()))
      continue;
    effects.emplace_back(MemoryEffects::Read::get(), &operand);
    if (isDpsInit(&operand))
      effects.emplace_back(MemoryEffects::Write::get(), &operand);
  }
}
