//===- CopyStridedViews.cpp - No cast hides a view's gaps -----------------===//

#include "Results.h"
#include "fpq/Transforms/Passes.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_COPYSTRIDEDVIEWSPASS
#include "fpq/Transforms/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

/// One-Shot Bufferize copies a view whose offset may not be zero itself.
static bool mayHideGaps(memref::CastOp op) {
  auto from = dyn_cast<MemRefType>(op.getSource().getType());
  auto to = dyn_cast<MemRefType>(op.getType());
  return from && to && to.getLayout().isIdentity() &&
         isa<StridedLayoutAttr>(from.getLayout()) &&
         from.getStridesAndOffset().second == 0 &&
         !from.areTrailingDimsContiguous(from.getRank());
}

static Expr emitIsContiguous(Expr view) {
  ImplicitLocOpBuilder &builder = view.getBuilder();
  auto layout = memref::ExtractStridedMetadataOp::create(builder, view);
  Expr isContiguous = Expr::getConstant(builder, builder.getI1Type(), 1);
  Expr expected = Expr::getIndex(builder, 1);
  for (size_t dim : llvm::reverse(llvm::seq(layout.getSizes().size()))) {
    Expr stride(builder, layout.getStrides()[dim]);
    isContiguous = isContiguous & isEqual(stride, expected);
    expected = expected * Expr(builder, layout.getSizes()[dim]);
  }
  return isContiguous;
}

namespace {
struct CopyStridedViewsPass
    : fpq::impl::CopyStridedViewsPassBase<CopyStridedViewsPass> {
  void runOnOperation() override {
    getOperation()->walk([](memref::CastOp op) {
      if (!mayHideGaps(op))
        return;
      ImplicitLocOpBuilder builder(op.getLoc(), op);
      Expr view(builder, op.getSource());
      auto cast = [&](Expr buffer) {
        return Exprs{buffer.make<memref::CastOp>(op.getType(), Value(buffer))};
      };
      Exprs buffer = emitIf(
          emitIsContiguous(view), [&] { return cast(view); },
          [&] { return cast(copyToNewBuffer(view)); });
      IRRewriter(op).replaceOp(op, Value(buffer.front()));
    });
  }
};
} // namespace
