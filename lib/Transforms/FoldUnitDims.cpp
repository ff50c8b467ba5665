//===- FoldUnitDims.cpp - Drops loops of one iteration --------------------===//

#include "fpq/Builder/Windows.h"
#include "fpq/Transforms/Passes.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_FOLDUNITDIMSPASS
#include "fpq/Transforms/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;

namespace {
struct FoldUnitDimsPass : fpq::impl::FoldUnitDimsPassBase<FoldUnitDimsPass> {
  void runOnOperation() override {
    linalg::ControlDropUnitDims options;
    options.controlFn = [getAllDims = options.controlFn](Operation *op) {
      auto structured = dyn_cast<linalg::LinalgOp>(op);
      return structured && fpq::hasWindow(structured) ? SmallVector<unsigned>()
                                                      : getAllDims(op);
    };
    RewritePatternSet folds(&getContext());
    linalg::populateFoldUnitExtentDimsPatterns(folds, options);
    walkAndApplyPatterns(getOperation(), std::move(folds));

    SmallVector<Operation *> wholeWriters;
    getOperation()->walk([&](linalg::GenericOp op) {
      if (llvm::all_of(op.getDpsInitsMutable(), [&](OpOperand &init) {
            return op.getMatchingIndexingMap(&init).isPermutation();
          }))
        wholeWriters.push_back(op);
    });
    RewritePatternSet moves(&getContext());
    linalg::populateMoveInitOperandsToInputPattern(moves);
    (void)applyOpPatternsGreedily(wholeWriters, std::move(moves),
                                  GreedyRewriteConfig().setStrictness(
                                      GreedyRewriteStrictness::ExistingOps));

    RewritePatternSet cleanup(&getContext());
    linalg::populateFoldUnitExtentDimsCanonicalizationPatterns(cleanup,
                                                               options);
    (void)applyPatternsGreedily(getOperation(), std::move(cleanup));
  }
};
} // namespace
