//===- ImportScalingExtF.cpp - arith.scaling_extf to fpq ------------------===//

#include "BodyTerm.h"
#include "fpq/Builder/NarrowTensors.h"
#include "fpq/Frontend/Passes.h"

#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_CONVERTSCALINGEXTFTOFPQPASS
#include "fpq/Frontend/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

/// Returns the `k floordiv 32` by which a scale is indexed, as in the
/// generalized form of `linalg.scaled_contract`. It is null unless that is its
/// only use of a reduction, whose static size is whole blocks.
static AffineBinaryOpExpr findBlockIndex(const BodyTerm &scale) {
  if (scale.inputs.size() != 1 || !scale.ops.empty())
    return nullptr;
  AffineMap map = scale.op.getMatchingIndexingMap(scale.inputs.front());
  for (auto [dim, index] : llvm::enumerate(map.getResults())) {
    if (index.getKind() != AffineExprKind::FloorDiv)
      continue;
    auto quotient = cast<AffineBinaryOpExpr>(index);
    auto loop = dyn_cast<AffineDimExpr>(quotient.getLHS());
    auto length = dyn_cast<AffineConstantExpr>(quotient.getRHS());
    if (!loop || !length || length.getValue() < 1)
      continue;
    unsigned k = loop.getPosition();
    int64_t size = scale.op.getStaticLoopRanges()[k];
    if (size > 0 && size % length.getValue() == 0 &&
        !map.dropResult(dim).isFunctionOfDim(k) &&
        scale.op.getIteratorTypesArray()[k] == utils::IteratorType::reduction)
      return quotient;
  }
  return nullptr;
}

/// Replaces `scaling` with an `fpq.dequantize` that its linalg op takes as an
/// input. The loops that do not index the scale run over a block.
static LogicalResult hoistScaling(arith::ScalingExtFOp scaling,
                                  PatternRewriter &rewriter) {
  auto op = dyn_cast<linalg::GenericOp>(scaling->getParentOp());
  if (!op || !op.hasPureTensorSemantics() ||
      !isExpressedType(scaling.getType()) ||
      !isa<Float8E8M0FNUType>(scaling.getScale().getType()))
    return rewriter.notifyMatchFailure(
        scaling, "not an E8M0 scale in a linalg.generic on tensors");
  BodyTerm element(op, scaling.getIn()), scale(op, scaling.getScale());
  if (!element.isSimple || !scale.isSimple || scale.loops.empty() ||
      !llvm::includes(element.loops, scale.loops))
    return rewriter.notifyMatchFailure(
        scaling, "the scale is not shared by a block of elements");

  // The blocks of a row are counted by a reduction, if there is one.
  auto order = llvm::to_vector(scale.loops);
  llvm::sort(order,
             [kinds = op.getIteratorTypesArray()](unsigned a, unsigned b) {
               return std::pair(kinds[a], a) < std::pair(kinds[b], b);
             });
  size_t rank = order.size();
  SaturatedInteger block = SaturatedInteger::wrap(1);
  for (unsigned loop : element.loops) {
    if (scale.loops.count(loop))
      continue;
    order.push_back(loop);
    block = block * SaturatedInteger::wrap(op.getStaticLoopRanges()[loop]);
  }
  AffineBinaryOpExpr blockIndex = findBlockIndex(scale);
  if (order.size() != rank ||
      (blockIndex && !blockIndex.isFunctionOfDim(order.back())))
    blockIndex = nullptr;
  if (blockIndex)
    block = SaturatedInteger::wrap(
        cast<AffineConstantExpr>(blockIndex.getRHS()).getValue());
  std::optional<Scheme> scheme =
      getMxScheme(scaling.getIn().getType(), block.asInteger());
  if (!scheme)
    return rewriter.notifyMatchFailure(scaling, "no scheme has this block");

  rewriter.setInsertionPoint(op);
  ImplicitLocOpBuilder builder(scaling.getLoc(), rewriter);
  SmallVector<Range, 4> ranges =
      cast<linalg::LinalgOp>(*op).createLoopRanges(builder, op.getLoc());
  auto sizes = llvm::map_to_vector(order, [&](unsigned loop) {
    return toSize(Expr::getIndex(builder, ranges[loop].size));
  });
  auto rowSizes = llvm::to_vector(ArrayRef(sizes).take_front(rank));
  Value data = element.emit(builder, order, sizes);
  if (blockIndex)
    rowSizes.back() =
        toSize(Expr::getIndex(builder, rowSizes.back()) / block.asInteger());
  Value scales = scale.emit(builder, ArrayRef(order).take_front(rank), rowSizes,
                            blockIndex);
  rowSizes.back() =
      toSize(Expr::getIndex(builder, rowSizes.back()) * block.asInteger());
  Value quantized = emitMxTensor(builder, data, scales, *scheme, rowSizes);

  Value values = DequantizeOp::create(
      builder, getLogicalType(quantized).clone(scaling.getType()), quantized);
  SmallVector<ReassociationIndices> split;
  for (int64_t dim : llvm::seq<int64_t>(order.size()))
    (split.size() < rank ? split.emplace_back() : split.back()).push_back(dim);
  values = builder.createOrFold<tensor::ExpandShapeOp>(
      RankedTensorType::get(decomposeMixedValues(sizes).first,
                            scaling.getType()),
      values, split, sizes);

  // It takes the elements' place, so that a weight stays on its side.
  unsigned position =
      element.inputs.empty() ? 0 : element.inputs[0]->getOperandNumber();
  SmallVector<Value> inputs = op.getInputs();
  inputs.insert(inputs.begin() + position, values);
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  maps.insert(maps.begin() + position,
              AffineMap::getMultiDimMapWithTargets(op.getNumLoops(), order,
                                                   op.getContext()));
  rewriter.modifyOpInPlace(op, [&] {
    op.getInputsMutable().assign(inputs);
    op.setIndexingMapsAttr(builder.getAffineMapArrayAttr(maps));
    rewriter.replaceOp(scaling,
                       op.getBody()->insertArgument(position, scaling.getType(),
                                                    scaling.getLoc()));
  });
  return success();
}

namespace {
struct ConvertScalingExtFToFPQPass
    : fpq::impl::ConvertScalingExtFToFPQPassBase<ConvertScalingExtFToFPQPass> {
  void runOnOperation() override {
    if (!getOperation()
             ->walk(
                 [](arith::ScalingExtFOp) { return WalkResult::interrupt(); })
             .wasInterrupted())
      return;
    RewritePatternSet patterns(&getContext());
    patterns.add(hoistScaling);
    linalg::populateEraseUnusedOperandsAndResultsPatterns(patterns);
    linalg::GenericOp::getCanonicalizationPatterns(patterns, &getContext());
    // Folding would turn a small constant into floats.
    (void)applyPatternsGreedily(getOperation(), std::move(patterns),
                                GreedyRewriteConfig().enableFolding(false));
    getOperation()->walk([](arith::ScalingExtFOp op) {
      emitRemark(op.getLoc())
          << "left as it is: fpq takes an E8M0 scale that a linalg.generic "
             "shares along loops of static size";
    });
  }
};
} // namespace
