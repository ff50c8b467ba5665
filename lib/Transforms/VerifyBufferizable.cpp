//===- VerifyBufferizable.cpp - Names an op that has no lowering ----------===//

#include "fpq/Transforms/Passes.h"

#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_VERIFYBUFFERIZABLEPASS
#include "fpq/Transforms/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

static LogicalResult verifyBufferizable(Operation *op) {
  auto hasTensor = [](TypeRange types) {
    return llvm::any_of(types, llvm::IsaPred<TensorType>);
  };
  if (auto function = dyn_cast<func::FuncOp>(op);
      function && function.isExternal() && hasTensor(function.getResultTypes()))
    return emitError(op->getLoc())
           << "function '" << function.getName()
           << "' returns a tensor, but has no body to compile";
  if (isa<bufferization::BufferizableOpInterface>(op) ||
      (!hasTensor(op->getOperandTypes()) && !hasTensor(op->getResultTypes())))
    return success();
  return emitError(op->getLoc())
         << describeOp(op)
         << " has no lowering on tensors; convert it to linalg first";
}

namespace {
struct VerifyBufferizablePass
    : fpq::impl::VerifyBufferizablePassBase<VerifyBufferizablePass> {
  void runOnOperation() override {
    WalkResult result = getOperation()->walk<WalkOrder::PreOrder>(
        [](Operation *op) { return WalkResult(verifyBufferizable(op)); });
    if (result.wasInterrupted())
      signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace
