//===- ImportScalingExtF.cpp - arith.scaling_extf to fpq ------------------===//

#include "fpq/Builder/NarrowTensors.h"
#include "fpq/Frontend/Passes.h"

#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Transforms/RegionUtils.h"

#include <set>

namespace mlir::fpq {
#define GEN_PASS_DEF_CONVERTSCALINGEXTFTOFPQPASS
#include "fpq/Frontend/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

namespace {
/// A value in a linalg body, with the ops and the loops that it depends on.
struct Term {
  Term(linalg::GenericOp op, Value value) : op(op), value(value) {
    SetVector<Value> worklist;
    worklist.insert(value);
    for (size_t i = 0; i < worklist.size(); ++i) {
      Value next = worklist[i];
      Operation *producer = next.getDefiningOp();
      if (next.getParentBlock() != op.getBody())
        continue;
      if (!producer) {
        OpOperand *operand = op.getMatchingOpOperand(cast<BlockArgument>(next));
        isSimple &= op.isDpsInput(operand);
        inputs.push_back(operand);
        op.getMatchingIndexingMap(operand).walkExprs([&](AffineExpr index) {
          if (auto loop = dyn_cast<AffineDimExpr>(index))
            loops.insert(loop.getPosition());
        });
        continue;
      }
      isSimple &=
          isMemoryEffectFree(producer) && producer->getNumRegions() == 0;
      ops.insert(producer);
      worklist.insert_range(producer->getOperands());
      if (auto index = dyn_cast<linalg::IndexOp>(producer))
        loops.insert(index.getDim());
    }
  }

  /// Builds the tensor of its values over the loops in `order`.
  Value emit(ImplicitLocOpBuilder &builder, ArrayRef<unsigned> order,
             ArrayRef<OpFoldResult> sizes) {
    SmallVector<AffineExpr> renamed(op.getNumLoops(),
                                    builder.getAffineConstantExpr(0));
    for (auto [position, loop] : llvm::enumerate(order))
      renamed[loop] = builder.getAffineDimExpr(position);
    auto tensors = llvm::map_to_vector(inputs, [&](OpOperand *input) {
      return IndexedTensor{
          input->get(), op.getMatchingIndexingMap(input).replaceDimsAndSymbols(
                            renamed, {}, order.size(), 0)};
    });
    return emitMap(
        builder, sizes, value.getType(), tensors, [&](ArrayRef<Expr> x) {
          IRMapping mapping;
          for (auto [input, element] : llvm::zip(inputs, x))
            mapping.map(op.getMatchingBlockArgument(input), Value(element));
          for (Operation &inner : *op.getBody())
            if (ops.contains(&inner))
              if (auto index =
                      dyn_cast<linalg::IndexOp>(builder.clone(inner, mapping)))
                index.setDim(llvm::find(order, index.getDim()) - order.begin());
          return Expr(builder, mapping.lookupOrDefault(value));
        });
  }

  linalg::GenericOp op;
  Value value;
  SmallVector<OpOperand *> inputs;
  DenseSet<Operation *> ops;
  std::set<unsigned> loops;
  bool isSimple = true;
};
} // namespace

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
  Term element(op, scaling.getIn()), scale(op, scaling.getScale());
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
  SmallVector<OpFoldResult> rowSizes(ArrayRef(sizes).take_front(rank));
  Value data = element.emit(builder, order, sizes);
  Value scales =
      scale.emit(builder, ArrayRef(order).take_front(rank), rowSizes);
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
