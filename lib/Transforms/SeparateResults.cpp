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

Exprs fpq::getBufferSizes(Expr buffer) {
  ImplicitLocOpBuilder &builder = buffer.getBuilder();
  return toIndices(builder,
                   memref::getMixedSizes(builder, builder.getLoc(), buffer));
}

Expr fpq::getStart(Expr buffer) {
  return buffer.make<memref::ExtractAlignedPointerAsIndexOp>(buffer);
}

Expr fpq::copyToNewBuffer(Expr buffer) {
  MemRefType type =
      MemRefType::Builder(cast<MemRefType>(buffer.getType())).setLayout({});
  SmallVector<Value> sizes;
  for (auto [dim, size] : llvm::enumerate(getBufferSizes(buffer)))
    if (type.isDynamicDim(dim))
      sizes.push_back(size);
  Expr target = buffer.make<memref::AllocOp>(type, sizes);
  memref::CopyOp::create(buffer.getBuilder(), buffer, target);
  return target;
}

Value fpq::copyIfAliased(Expr buffer, ArrayRef<Value> others) {
  ImplicitLocOpBuilder &builder = buffer.getBuilder();
  Expr isShared = Expr::getConstant(builder, builder.getI1Type(), 0);
  for (Value other : others)
    isShared = isShared | isEqual(getStart(buffer), getStart({builder, other}));
  auto copy = [&] { return Exprs{copyToNewBuffer(buffer)}; };
  return emitIf(isShared, copy, [&] { return Exprs{buffer}; }).front();
}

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
