//===- Folders.cpp - Folders and canonicalizations ------------------------===//

#include "fpq/Dialect/IR/Constants.h"
#include "fpq/Dialect/IR/FPQ.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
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
  if (count > kMaxConstantElements)
    return {};
  return getFPQDialect(*this).foldOnce(
      {adaptor.getInput(), TypeAttr::get(getType()),
       getOperation()->getAttrDictionary()},
      [&] {
        std::vector<float> storage;
        return quantizeConstant(reader->read(0, count, storage), getType(),
                                getRule(), getBlobName(adaptor.getInput()));
      });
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
    return packConstant(parts, getType());
  });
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

/// Asks the operand of an op that keeps its shape, so that the op may die.
LogicalResult DimOp::canonicalize(DimOp op, PatternRewriter &rewriter) {
  Operation *source = op.getInput().getDefiningOp();
  std::optional<int64_t> index = getConstantIntValue(op.getIndex());
  if (!isa_and_present<QuantizeOp, PackOp>(source) || !index || *index < 0 ||
      *index >= op.getInput().getType().getRank())
    return failure();
  OpFoldResult size =
      getLogicalSize(rewriter, op.getLoc(), source->getOperand(0), *index);
  rewriter.replaceOp(
      op, getValueOrCreateConstantIndexOp(rewriter, op.getLoc(), size));
  return success();
}

/// Multiplies by a quantized tensor rather than by its f32 copy. A narrower
/// copy is rounded, so it is another operand.
LogicalResult MatmulOp::canonicalize(MatmulOp op, PatternRewriter &rewriter) {
  for (OpOperand *operand : {&op.getLhsMutable(), &op.getRhsMutable()}) {
    auto source = operand->get().getDefiningOp<DequantizeOp>();
    if (!source || !source.getType().getElementType().isF32())
      continue;
    if (source.getInput().getType().getPacking() &&
        operand == &op.getLhsMutable())
      continue;
    rewriter.modifyOpInPlace(op, [&] { operand->set(source.getInput()); });
    return success();
  }
  return failure();
}
