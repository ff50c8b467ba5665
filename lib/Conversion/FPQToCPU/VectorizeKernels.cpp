//===- VectorizeKernels.cpp - Vectorizes linalg ops -----------------------===//

#include "fpq/Conversion/FPQToCPU/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Dialect/Vector/Transforms/VectorRewritePatterns.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_VECTORIZEKERNELSPASS
#include "fpq/Conversion/FPQToCPU/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;

/// LLVM splits these to fit the processor. A reduction ends each vector with a
/// sum across it, so it takes longer ones.
static constexpr int64_t kMapLanes = 32;
static constexpr int64_t kReductionLanes = 128;

/// Marks a tile that is small enough to become one vector.
static constexpr StringLiteral kTileAttr = "fpq.vector_tile";

static bool isContiguousAlong(linalg::LinalgOp op, OpOperand &operand,
                              unsigned loop) {
  auto type = dyn_cast<MemRefType>(operand.get().getType());
  if (!type)
    return true;
  // A vector of i1 is packed in memory, but a buffer of i1 is not.
  if (!type.getElementType().isIntOrFloat() ||
      type.getElementTypeBitWidth() % 8 != 0)
    return false;
  AffineMap map = op.getMatchingIndexingMap(&operand);
  return !map.isFunctionOfDim(loop) ||
         (map.getDimPosition(map.getNumResults() - 1) == loop &&
          type.isLastDimUnitStride());
}

static std::optional<unsigned> chooseVectorLoop(linalg::LinalgOp op) {
  if (!op.hasPureBufferSemantics() || !op.hasOnlyProjectedPermutations() ||
      !llvm::all_of(op.getBlock()->without_terminator(), [](Operation &inner) {
        return OpTrait::hasElementwiseMappableTraits(&inner) ||
               isa<arith::ConstantOp, affine::AffineApplyOp, linalg::IndexOp>(
                   inner);
      }))
    return std::nullopt;
  for (unsigned loop : llvm::reverse(llvm::seq(op.getNumLoops())))
    if (llvm::all_of(op->getOpOperands(), [&](OpOperand &operand) {
          return isContiguousAlong(op, operand, loop);
        }))
      return loop;
  return std::nullopt;
}

/// Tiles `op` down to one vector along `loop`, and peels off the remainder.
static void tileToVectors(RewriterBase &rewriter, linalg::LinalgOp op,
                          unsigned loop) {
  SmallVector<int64_t> sizes(op.getNumLoops(), 1);
  sizes[loop] = linalg::isReductionIterator(op.getIteratorTypesArray()[loop])
                    ? kReductionLanes
                    : kMapLanes;
  auto order = llvm::to_vector(llvm::seq(op.getNumLoops()));
  std::rotate(order.begin() + loop, order.begin() + loop + 1, order.end());

  rewriter.setInsertionPoint(op);
  FailureOr<linalg::TiledLinalgOp> tiled = linalg::tileLinalgOp(
      rewriter, op,
      linalg::LinalgTilingOptions().setTileSizes(sizes).setInterchange(order));
  if (failed(tiled))
    return;
  tiled->op->setAttr(kTileAttr, rewriter.getUnitAttr());
  rewriter.eraseOp(op);
  linalg::peelLoop(rewriter, tiled->op->getParentOp());
}

static void applyPatterns(func::FuncOp function,
                          function_ref<void(RewritePatternSet &)> populate) {
  RewritePatternSet patterns(function.getContext());
  populate(patterns);
  (void)applyPatternsGreedily(function, std::move(patterns));
}

static void populateVectorCleanup(RewritePatternSet &patterns) {
  vector::populateVectorTransferPermutationMapLoweringPatterns(patterns);
  vector::populateCastAwayVectorLeadingOneDimPatterns(patterns);
  vector::populateSinkVectorOpsPatterns(patterns);
  vector::populateVectorMultiReductionLoweringPatterns(
      patterns, vector::VectorMultiReductionLowering::InnerReduction);
  vector::MultiDimReductionOp::getCanonicalizationPatterns(
      patterns, patterns.getContext());
}

static void populateFastMath(RewritePatternSet &patterns) {
  auto isApproximated = [](StringRef name) {
    return llvm::is_contained({"math.exp", "math.tanh", "math.erf"}, name);
  };
  populateMathAlgebraicSimplificationPatterns(patterns);
  populateMathF32ExpansionPatterns(patterns, isApproximated);
  populateMathPolynomialApproximationPatterns(patterns, isApproximated);
}

namespace {
struct VectorizeKernelsPass
    : fpq::impl::VectorizeKernelsPassBase<VectorizeKernelsPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!function
             .walk([](Operation *op) {
               bool hasWork =
                   isa<linalg::LinalgOp>(op) ||
                   isa_and_present<math::MathDialect>(op->getDialect());
               return hasWork ? WalkResult::interrupt() : WalkResult::advance();
             })
             .wasInterrupted())
      return;

    // First, since the vectorizer knows fewer ops than these leave behind.
    applyPatterns(function, populateFastMath);
    IRRewriter rewriter(&getContext());
    function.walk([&](linalg::LinalgOp op) {
      if (op->hasAttr(kTileAttr))
        return;
      if (std::optional<unsigned> loop = chooseVectorLoop(op))
        tileToVectors(rewriter, op, *loop);
    });
    applyPatterns(function,
                  linalg::populateLinalgTilingCanonicalizationPatterns);

    // A remainder of dynamic length stays scalar.
    function.walk([&](linalg::LinalgOp op) {
      rewriter.setInsertionPoint(op);
      if (op->removeAttr(kTileAttr) && !op.hasDynamicShape() &&
          succeeded(linalg::vectorize(rewriter, op)))
        rewriter.eraseOp(op);
    });
    applyPatterns(function, populateVectorCleanup);
  }
};
} // namespace
