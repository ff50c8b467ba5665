//===- SplitEmptyTensors.cpp - Keeps sets of aliases small ----------------===//

#include "fpq/Transforms/Passes.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_SPLITEMPTYTENSORSPASS
#include "fpq/Transforms/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

/// Uses of one tensor may share a buffer, so a few of them save allocations.
static constexpr int kUsesPerEmptyTensor = 16;

namespace {
struct SplitEmptyTensorsPass
    : fpq::impl::SplitEmptyTensorsPassBase<SplitEmptyTensorsPass> {
  void runOnOperation() override {
    // For each empty tensor, its latest copy and that copy's number of uses.
    DenseMap<Operation *, std::pair<Operation *, int>> copies;
    getOperation()->walk([&](Operation *op) {
      for (OpOperand &operand : op->getOpOperands()) {
        auto empty = operand.get().getDefiningOp<tensor::EmptyOp>();
        if (!empty || empty->getBlock() != op->getBlock())
          continue;
        auto &[copy, uses] = copies.try_emplace(empty, empty, 0).first->second;
        if (uses++ == kUsesPerEmptyTensor) {
          copy = OpBuilder(op).clone(*empty);
          uses = 1;
        }
        operand.set(copy->getResult(0));
      }
    });

    // Bufferization first guesses an empty tensor's layout. For an expansion of
    // rank 0, that guess can give the two sides of a branch different types.
    IRRewriter rewriter(&getContext());
    getOperation()->walk([&](tensor::EmptyOp op) {
      if (op.getType().getRank() != 0)
        return;
      rewriter.setInsertionPoint(op);
      rewriter.replaceOpWithNewOp<bufferization::AllocTensorOp>(
          op, op.getType(), ValueRange());
    });
  }
};
} // namespace
