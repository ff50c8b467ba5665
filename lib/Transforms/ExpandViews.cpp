//===- ExpandViews.cpp - Views of buffers to index arithmetic -------------===//

#include "fpq/Builder/Tensors.h"
#include "fpq/Transforms/Passes.h"

#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_EXPANDVIEWSPASS
#include "fpq/Transforms/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

static LogicalResult expandDynamicSplit(memref::ExpandShapeOp op,
                                        PatternRewriter &rewriter) {
  if (op.getType().hasStaticShape() || op.getSrcType().getRank() == 0)
    return rewriter.notifyMatchFailure(op, "it splits no dynamic size");
  ImplicitLocOpBuilder builder(op.getLoc(), rewriter);
  auto source = memref::ExtractStridedMetadataOp::create(builder, op.getSrc());
  SmallVector<OpFoldResult> sizes = op.getMixedOutputShape();
  SmallVector<OpFoldResult> strides(sizes.size());
  auto [knownStrides, knownOffset] = op.getType().getStridesAndOffset();
  // The operands must be as static as the result's type says.
  auto asTyped = [&](int64_t known, Value value) -> OpFoldResult {
    if (ShapedType::isStatic(known))
      return builder.getIndexAttr(known);
    return value;
  };
  for (auto [group, innermost] :
       llvm::zip_equal(op.getReassociationIndices(), source.getStrides())) {
    Expr stride(builder, innermost);
    for (int64_t dim : llvm::reverse(group)) {
      strides[dim] = asTyped(knownStrides[dim], stride);
      Expr size = Expr::getIndex(builder, sizes[dim]);
      sizes[dim] = asTyped(op.getType().getDimSize(dim), size);
      stride = stride * size;
    }
  }
  rewriter.replaceOpWithNewOp<memref::ReinterpretCastOp>(
      op, op.getType(), source.getBaseBuffer(),
      asTyped(knownOffset, source.getOffset()), sizes, strides);
  return success();
}

namespace {
struct ExpandViewsPass : fpq::impl::ExpandViewsPassBase<ExpandViewsPass> {
  void runOnOperation() override {
    RewritePatternSet splits(&getContext());
    splits.add(expandDynamicSplit);
    RewritePatternSet others(&getContext());
    memref::populateExpandStridedMetadataPatterns(others);
    // Splits go first, since upstream's patterns look through one to its
    // source.
    (void)applyPatternsGreedily(getOperation(), std::move(splits));
    (void)applyPatternsGreedily(getOperation(), std::move(others));
  }
};
} // namespace
