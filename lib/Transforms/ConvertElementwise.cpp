//===- ConvertElementwise.cpp - Elementwise tensor ops to linalg ----------===//

#include "fpq/Builder/ScalarOps.h"
#include "fpq/Transforms/Passes.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Transforms/DialectConversion.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_CONVERTELEMENTWISEPASS
#include "fpq/Transforms/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

static bool isUnsafeOnTensors(Operation *op) {
  // The imports look for the scaling ops as they are, and those never fold.
  if (op->getNumOperands() < 2 ||
      isa<arith::ScalingExtFOp, arith::ScalingTruncFOp>(op))
    return false;
  return canTrap(op) ||
         !cast<ShapedType>(op->getResult(0).getType()).hasStaticShape();
}

namespace {
struct ConvertElementwisePass
    : fpq::impl::ConvertElementwisePassBase<ConvertElementwisePass> {
  using Base::Base;

  void runOnOperation() override {
    ConversionTarget target(getContext());
    target.markUnknownOpDynamicallyLegal([&](Operation *op) {
      return !isElementwiseOnTensors(op) ||
             (onlyUnsafe && !isUnsafeOnTensors(op));
    });
    RewritePatternSet patterns(&getContext());
    linalg::populateElementwiseToLinalgConversionPatterns(patterns);
    ConversionConfig config;
    config.foldingMode = DialectConversionFoldingMode::Never;
    if (failed(applyPartialConversion(getOperation(), target,
                                      std::move(patterns), config)))
      signalPassFailure();
  }
};
} // namespace
