//===- SeparateResults.cpp - A buffer for each result of a call -----------===//

#include "Results.h"
#include "fpq/Transforms/Passes.h"

#include "mlir/Dialect/Bufferization/Transforms/BufferViewFlowAnalysis.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_SEPARATERESULTSPASS
#include "fpq/Transforms/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

static void separateResults(func::ReturnOp op, BufferOriginAnalysis &origins) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  SmallVector<Value> earlier;
  for (OpOperand &result : op->getOpOperands()) {
    Value buffer = result.get();
    if (!isa<MemRefType>(buffer.getType()))
      continue;
    auto shared = llvm::filter_to_vector(earlier, [&](Value other) {
      return origins.isSameAllocation(buffer, other).value_or(true);
    });
    if (!shared.empty())
      result.set(copyIfAliased({builder, buffer}, shared));
    earlier.push_back(buffer);
  }
}

namespace {
struct SeparateResultsPass
    : fpq::impl::SeparateResultsPassBase<SeparateResultsPass> {
  void runOnOperation() override {
    DenseSet<StringRef> called;
    getOperation().walk(
        [&](func::CallOp op) { called.insert(op.getCallee()); });
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      if (function.getNumResults() < 2 || !called.contains(function.getName()))
        continue;
      BufferOriginAnalysis origins(function);
      for (auto op : function.getOps<func::ReturnOp>())
        separateResults(op, origins);
    }
  }
};
} // namespace
