//===- FuseElementwise.cpp - Fuses the rest of a model --------------------===//

#include "fpq/Transforms/Passes.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/Transforms/Transforms.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_FUSEELEMENTWISEPASS
#include "fpq/Transforms/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;

/// Returns whether `op` only repeats or widens elements that stay in order.
static bool isCheapToRepeat(linalg::GenericOp op) {
  auto keepsOrder = [](AffineMap map) {
    return map.isProjectedPermutation() &&
           (map.getNumResults() == 0 ||
            llvm::is_sorted(
                llvm::map_to_vector(map.getResults(), [](AffineExpr e) {
                  return cast<AffineDimExpr>(e).getPosition();
                })));
  };
  return llvm::all_of(op.getIndexingMapsArray(), keepsOrder) &&
         llvm::all_of(op.getBody()->without_terminator(),
                      llvm::IsaPred<arith::ExtFOp, arith::BitcastOp>);
}

/// Returns whether `op` reads memory by computed indices, which keeps it and
/// whatever it is fused with from being vectorized.
static bool gathers(linalg::GenericOp op) {
  return op.walk([](tensor::ExtractOp) { return WalkResult::interrupt(); })
      .wasInterrupted();
}

static bool shouldFuse(OpOperand *operand) {
  auto producer = operand->get().getDefiningOp<linalg::GenericOp>();
  auto consumer = dyn_cast<linalg::GenericOp>(operand->getOwner());
  if (!producer || !consumer)
    return false;
  if (isCheapToRepeat(producer))
    return true;
  return !gathers(producer) && producer->getBlock() == consumer->getBlock() &&
         llvm::all_equal(producer->getUsers()) &&
         consumer.getMatchingIndexingMap(operand).isPermutation();
}

/// An op that stays only for its assertions may lose all its tensors, and then
/// has no lowering to loops.
static LogicalResult inlineScalarOp(linalg::GenericOp op,
                                    PatternRewriter &rewriter) {
  if (llvm::any_of(op->getOperandTypes(), llvm::IsaPred<ShapedType>))
    return rewriter.notifyMatchFailure(op, "it has a tensor or a buffer");
  rewriter.eraseOp(op.getBody()->getTerminator());
  rewriter.inlineBlockBefore(op.getBody(), op, op->getOperands());
  rewriter.eraseOp(op);
  return success();
}

namespace {
struct FuseElementwisePass
    : fpq::impl::FuseElementwisePassBase<FuseElementwisePass> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    linalg::populateElementwiseOpsFusionPatterns(patterns, shouldFuse);
    patterns.add(inlineScalarOp);
    linalg::GenericOp::getCanonicalizationPatterns(patterns, &getContext());
    // A size that is asked of a result must not count as a use of it.
    memref::populateResolveRankedShapedTypeResultDimsPatterns(patterns);
    tensor::populateFoldTensorEmptyPatterns(patterns);
    // Fusion is optional, so a rewrite that does not settle is no error.
    (void)applyPatternsGreedily(getOperation(), std::move(patterns),
                                GreedyRewriteConfig().setUseTopDownTraversal());
  }
};
} // namespace
