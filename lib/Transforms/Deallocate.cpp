//===- Deallocate.cpp - Frees buffers outside kernels ---------------------===//

#include "fpq/Transforms/Passes.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_DEALLOCATEPASS
#include "fpq/Transforms/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

namespace {
struct DeallocatePass : fpq::impl::DeallocatePassBase<DeallocatePass> {
  void runOnOperation() override {
    SymbolTableCollection symbols;
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (!function.isExternal() && !function->hasAttr(kKernelAttr) &&
          failed(bufferization::deallocateBuffersOwnershipBased(function, {},
                                                                symbols)))
        return signalPassFailure();
  }
};
} // namespace
