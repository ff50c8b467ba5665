//===- LowerAssertions.cpp - Assertions in kernels ------------------------===//

#include "fpq/Builder/Sizes.h"
#include "fpq/Target/NVVM/Passes.h"

#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Transforms/DialectConversion.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_LOWERDEVICEASSERTIONSPASS
#include "fpq/Target/NVVM/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;

namespace {
struct LowerDeviceAssertionsPass
    : fpq::impl::LowerDeviceAssertionsPassBase<LowerDeviceAssertionsPass> {
  void runOnOperation() override {
    fpq::convertAssertions(getOperation());
    LLVMTypeConverter converter(&getContext());
    RewritePatternSet patterns(&getContext());
    populateGpuToNVVMConversionPatterns(converter, patterns);
    ConversionTarget target(getContext());
    target.markUnknownOpDynamicallyLegal(
        [](Operation *op) { return !isa<cf::AssertOp>(op); });
    if (failed(applyPartialConversion(getOperation(), target,
                                      std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace
