//===- KeepRoundings.cpp - Emulated floats round as real ones do ----------===//

#include "fpq/Transforms/Passes.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_KEEPROUNDINGSPASS
#include "fpq/Transforms/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;

namespace {
struct KeepRoundingsPass : fpq::impl::KeepRoundingsPassBase<KeepRoundingsPass> {
  void runOnOperation() override {
    getOperation()->walk([](arith::TruncFOp op) { op.removeFastmathAttr(); });
  }
};
} // namespace
