//===- Folders.cpp - Folders and canonicalizations ------------------------===//

#include "fpq/Dialect/Constants.h"
#include "fpq/Dialect/FPQ.h"
#include "fpq/Format/Hadamard.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace mlir::fpq;

static FPQDialect &getFPQDialect(Operation *op) {
  return *cast<FPQDialect>(op->getDialect());
}

OpFoldResult ConstantOp::fold(FoldAdaptor) { return getParts(); }

OpFoldResult QuantizeOp::fold(FoldAdaptor adaptor) {
  FailureOr<FloatReader> reader = FloatReader::get(adaptor.getInput());
  if (failed(reader))
    return {};
  int64_t count = getInput().getType().getNumElements();
  if (isTooLargeToExpand(adaptor.getInput(), count))
    return {};

  QuantizeOptions options = getOptions();
  SmallVector<Attribute> inputs = {adaptor.getInput(), TypeAttr::get(getType()),
                                   getOperation()->getAttrDictionary()};
  std::vector<char> scaleStorage;
  if (getScale()) {
    FailureOr<ArrayRef<char>> bytes =
        readBytes(adaptor.getScale(), scaleStorage);
    if (failed(bytes))
      return {};
    options.givenScales = *bytes;
    inputs.push_back(adaptor.getScale());
  }
  if (getOffset()) {
    auto offset = dyn_cast_if_present<IntegerAttr>(adaptor.getOffset());
    if (!offset)
      return {};
    options.offset = offset.getInt();
    inputs.push_back(offset);
  }
  return getFPQDialect(*this).foldOnce(inputs, [&] {
    std::vector<float> storage;
    return quantizeConstant(reader->read(0, count, storage), getType(), options,
                            getBlobName(adaptor.getInput()));
  });
}

OpFoldResult HadamardOp::fold(FoldAdaptor adaptor) {
  FailureOr<FloatReader> reader = FloatReader::get(adaptor.getInput());
  if (failed(reader) ||
      isTooLargeToExpand(adaptor.getInput(), getType().getNumElements()))
    return {};
  auto rotate = [&] {
    std::vector<float> storage;
    std::vector<float> values =
        reader->read(0, getType().getNumElements(), storage);
    transformHadamard(values, getSize(),
                      getSigns().value_or(ArrayRef<int8_t>()));
    return ArrayAttr::get(
        getContext(),
        getFloatConstant(values, getType(), getBlobName(adaptor.getInput())));
  };
  ArrayAttr rotated = getFPQDialect(*this).foldOnce(
      {adaptor.getInput(), getOperation()->getAttrDictionary()}, rotate);
  return rotated ? rotated[0] : nullptr;
}

OpFoldResult DequantizeOp::fold(FoldAdaptor adaptor) {
  constexpr int64_t kMaxElements = 16384;
  auto parts = dyn_cast_if_present<ArrayAttr>(adaptor.getInput());
  QuantizedTensorType type = getInput().getType();
  if (!parts || type.getPacking() || getType().getNumElements() > kMaxElements)
    return {};
  return dequantizeConstant(parts, type, getType());
}

OpFoldResult PackOp::fold(FoldAdaptor adaptor) {
  auto parts = dyn_cast_if_present<ArrayAttr>(adaptor.getInput());
  if (!parts)
    return {};
  return getFPQDialect(*this).foldOnce({parts, TypeAttr::get(getType())}, [&] {
    return packConstant(parts, getInput().getType(), getType());
  });
}

OpFoldResult SliceOp::fold(FoldAdaptor adaptor) {
  if (!getOffsets().empty() || !getSizes().empty())
    return {};
  if (getType() == getInput().getType())
    return getInput();
  auto parts = dyn_cast_if_present<ArrayAttr>(adaptor.getInput());
  if (!parts)
    return {};
  return getFPQDialect(*this).foldOnce(
      {parts, getStaticOffsetsAttr(), TypeAttr::get(getType())}, [&] {
        return sliceConstant(parts, getInput().getType(), getStaticOffsets(),
                             getType());
      });
}

OpFoldResult ReshapeOp::fold(FoldAdaptor adaptor) {
  if (!getSizes().empty())
    return {};
  if (getType() == getInput().getType())
    return getInput();
  auto parts = dyn_cast_if_present<ArrayAttr>(adaptor.getInput());
  if (!parts || !areBlobsPresent(parts))
    return {};
  SmallVector<Attribute> reshaped;
  for (auto [part, type] : llvm::zip_equal(parts, getType().getPartTypes())) {
    if (auto resource = dyn_cast<DenseResourceElementsAttr>(part))
      reshaped.push_back(DenseResourceElementsAttr::get(
          cast<ShapedType>(type), resource.getRawHandle()));
    else
      reshaped.push_back(
          cast<DenseElementsAttr>(part).reshape(cast<ShapedType>(type)));
  }
  return ArrayAttr::get(getContext(), reshaped);
}

OpFoldResult AssembleOp::fold(FoldAdaptor adaptor) {
  // With an explicit size, the same parts may make another tensor.
  if (!getExplicitSizes().empty())
    return {};
  auto source = getParts().front().getDefiningOp<DisassembleOp>();
  if (source && source.getInput().getType() == getType() &&
      llvm::equal(source.getParts(), getParts()))
    return source.getInput();

  if (!llvm::all_of(adaptor.getStorage(),
                    llvm::IsaAndPresentPred<ElementsAttr>))
    return {};
  auto parts = ArrayAttr::get(getContext(), adaptor.getStorage());
  return areBlobsPresent(parts) ? parts : nullptr;
}

LogicalResult DisassembleOp::fold(FoldAdaptor adaptor,
                                  SmallVectorImpl<OpFoldResult> &results) {
  if (auto parts = dyn_cast_if_present<ArrayAttr>(adaptor.getInput()))
    llvm::append_range(results, parts);
  else if (auto source = getInput().getDefiningOp<AssembleOp>();
           source && source.getType().getLogicalType().hasStaticShape())
    llvm::append_range(results, source.getParts());
  // A dynamic `assemble` stays, since it checks the sizes of its parts.
  return success(!results.empty());
}

OpFoldResult DimOp::fold(FoldAdaptor) {
  std::optional<int64_t> index = getConstantIntValue(getIndex());
  QuantizedTensorType type = getInput().getType();
  if (!index || *index < 0 || *index >= type.getRank())
    return {};
  if (int64_t size = type.getShape()[*index]; ShapedType::isStatic(size))
    return IntegerAttr::get(getType(), size);
  if (auto source = getInput().getDefiningOp<AssembleOp>())
    for (auto [dim, size] :
         llvm::zip_equal(type.getExplicitDims(), source.getExplicitSizes()))
      if (dim == *index)
        return size;
  return {};
}

/// Takes the size from the operand of a quantize or pack, which may then be
/// dead.
LogicalResult DimOp::canonicalize(DimOp op, PatternRewriter &rewriter) {
  Operation *source = op.getInput().getDefiningOp();
  std::optional<int64_t> index = getConstantIntValue(op.getIndex());
  if (!isa_and_present<QuantizeOp, PackOp>(source) || !index || *index < 0 ||
      *index >= op.getInput().getType().getRank())
    return rewriter.notifyMatchFailure(
        op, "not a known dimension of a quantize or a pack");
  OpFoldResult size =
      getLogicalSize(rewriter, op.getLoc(), source->getOperand(0), *index);
  rewriter.replaceOp(
      op, getValueOrCreateConstantIndexOp(rewriter, op.getLoc(), size));
  return success();
}

/// Erases an assertion that always holds, or else those that repeat it.
LogicalResult AssertOp::canonicalize(AssertOp op, PatternRewriter &rewriter) {
  if (matchPattern(op.getCondition(), m_One())) {
    rewriter.eraseOp(op);
    return success();
  }
  SmallVector<Operation *> repeats;
  for (Operation *user : op.getCondition().getUsers())
    if (isa<AssertOp>(user) && user->getBlock() == op->getBlock() &&
        op->isBeforeInBlock(user))
      repeats.push_back(user);
  if (repeats.empty())
    return rewriter.notifyMatchFailure(op, "no later assertion repeats it");
  for (Operation *repeat : repeats)
    rewriter.eraseOp(repeat);
  return success();
}
