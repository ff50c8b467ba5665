//===- Deallocate.cpp - Frees buffers outside kernels ---------------------===//

#include "fpq/Conversion/FPQToCPU/Passes.h"

#include "fpq/Dialect/IR/FPQ.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_DEALLOCATEPASS
#include "fpq/Conversion/FPQToCPU/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

namespace {
struct DeallocatePass : fpq::impl::DeallocatePassBase<DeallocatePass> {
  void runOnOperation() override {
    DenseSet<StringRef> kernels;
    getOperation().walk([&](LaunchOp op) { kernels.insert(op.getKernel()); });
    SymbolTableCollection symbols;
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (!function.isExternal() && !kernels.contains(function.getName()) &&
          failed(bufferization::deallocateBuffersOwnershipBased(function, {},
                                                                symbols)))
        return signalPassFailure();
  }
};
} // namespace
