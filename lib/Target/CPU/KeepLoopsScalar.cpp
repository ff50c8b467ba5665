//===- KeepLoopsScalar.cpp - The reference's loops, as written ------------===//

#include "fpq/Kernel/KernelFunction.h"
#include "fpq/Target/CPU/Passes.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_KEEPLOOPSSCALARPASS
#include "fpq/Target/CPU/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;

namespace {
struct KeepLoopsScalarPass
    : fpq::impl::KeepLoopsScalarPassBase<KeepLoopsScalarPass> {
  void runOnOperation() override { fpq::keepLoopsAsWritten(getOperation()); }
};
} // namespace
