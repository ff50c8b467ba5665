//===- ConvertCopies.cpp - Copies as linalg -------------------------------===//

#include "fpq/Transforms/Passes.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_CONVERTCOPIESPASS
#include "fpq/Transforms/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;

namespace {
struct ConvertCopiesPass : fpq::impl::ConvertCopiesPassBase<ConvertCopiesPass> {
  void runOnOperation() override {
    getOperation()->walk([](memref::CopyOp op) {
      if (!op.getSource().getType().hasRank() ||
          !op.getTarget().getType().hasRank())
        return;
      OpBuilder builder(op);
      // Upstream cannot address a view with a static size of 0.
      if (!llvm::is_contained(op.getSource().getType().getShape(), 0))
        linalg::CopyOp::create(builder, op.getLoc(), op.getSource(),
                               op.getTarget());
      op.erase();
    });
  }
};
} // namespace
