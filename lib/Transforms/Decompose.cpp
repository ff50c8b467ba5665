//===- Decompose.cpp - Composite ops to plain linalg ----------------------===//

#include "fpq/Builder/Tensors.h"
#include "fpq/Transforms/Passes.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/Tensor/Transforms/Transforms.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_DECOMPOSEPASS
#include "fpq/Transforms/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

static LogicalResult decomposeSoftmax(linalg::SoftmaxOp op,
                                      PatternRewriter &rewriter) {
  if (!op.hasPureTensorSemantics())
    return rewriter.notifyMatchFailure(op, "it is on buffers");
  // Upstream takes the input's type for the output's, though folding a cast may
  // have made either one more static.
  Value input = op.getInput();
  Value output = rewriter.createOrFold<tensor::CastOp>(
      op.getLoc(), input.getType(), op.getOutput());
  auto alike = linalg::SoftmaxOp::create(rewriter, op.getLoc(), input.getType(),
                                         input, output, op.getDimension());
  Value result = alike.decomposeOperation(rewriter)->front();
  rewriter.eraseOp(alike);
  rewriter.replaceOpWithNewOp<tensor::CastOp>(op, op->getResultTypes().front(),
                                              result);
  return success();
}

static LogicalResult decomposePack(linalg::PackOp op,
                                   PatternRewriter &rewriter) {
  return linalg::lowerPack(rewriter, op);
}

static LogicalResult decomposeUnPack(linalg::UnPackOp op,
                                     PatternRewriter &rewriter) {
  return linalg::lowerUnPack(rewriter, op);
}

/// Takes the sizes out of their tensor, which on a GPU the host cannot read.
static LogicalResult decomposeReshape(tensor::ReshapeOp op,
                                      PatternRewriter &rewriter) {
  auto from = dyn_cast<RankedTensorType>(op.getSource().getType());
  auto to = dyn_cast<RankedTensorType>(op.getType());
  if (!from || !to)
    return rewriter.notifyMatchFailure(op, "it has no rank");
  ImplicitLocOpBuilder builder(op.getLoc(), rewriter);
  SmallVector<OpFoldResult> sizes;
  for (auto [dim, size] : llvm::enumerate(to.getShape()))
    sizes.push_back(
        ShapedType::isStatic(size)
            ? OpFoldResult(builder.getIndexAttr(size))
            : Value(emitExtract(op.getShape(), Expr::getIndex(builder, dim))
                        .to(builder.getIndexType())));
  auto joinAll = [](RankedTensorType type) {
    return SmallVector<ReassociationIndices>{
        llvm::to_vector<2>(llvm::seq(type.getRank()))};
  };
  Value flat = from.getRank() == 0
                   ? builder.createOrFold<tensor::ExpandShapeOp>(
                         from.clone({1}), op.getSource(),
                         ArrayRef<ReassociationIndices>())
                   : builder.createOrFold<tensor::CollapseShapeOp>(
                         op.getSource(), joinAll(from));
  flat = builder.createOrFold<tensor::CastOp>(
      to.clone(to.hasStaticShape() ? to.getNumElements()
                                   : ShapedType::kDynamic),
      flat);
  rewriter.replaceOp(op, to.getRank() == 0
                             ? builder.createOrFold<tensor::CollapseShapeOp>(
                                   flat, ArrayRef<ReassociationIndices>())
                             : builder.createOrFold<tensor::ExpandShapeOp>(
                                   to, flat, joinAll(to), sizes));
  return success();
}

static LogicalResult decomposeBitcast(tensor::BitcastOp op,
                                      PatternRewriter &rewriter) {
  auto isSignless = [](Type type) {
    return isa<RankedTensorType>(type) &&
           getElementTypeOrSelf(type).isSignlessIntOrFloat();
  };
  if (!isSignless(op.getSource().getType()) || !isSignless(op.getType()))
    return rewriter.notifyMatchFailure(op,
                                       "it is not on signless ranked tensors");
  ImplicitLocOpBuilder builder(op.getLoc(), rewriter);
  Type element = op.getType().getElementType();
  Value result = emitMap(
      builder, tensor::getMixedSizes(builder, op.getLoc(), op.getSource()),
      element, atSameIndex(op.getSource()),
      [&](ArrayRef<Expr> x) { return x[0].bitcast(element); });
  rewriter.replaceOpWithNewOp<tensor::CastOp>(op, op.getType(), result);
  return success();
}

static LogicalResult decomposeConstantLoad(ml_program::GlobalLoadConstOp op,
                                           PatternRewriter &rewriter) {
  rewriter.replaceOpWithNewOp<ml_program::GlobalLoadOp>(op, op.getType(),
                                                        op.getGlobal());
  return success();
}

/// LLVM ignores a rounding mode, or aborts on it. The nearest value is one of
/// the two neighbours, so the other is a step away in its bits.
static LogicalResult decomposeRoundingMode(arith::TruncFOp op,
                                           PatternRewriter &rewriter) {
  using Mode = arith::RoundingMode;
  if (!op.getRoundingmode() || isa<TensorType>(op.getType()) ||
      getElementTypeOrSelf(op.getType()).getIntOrFloatBitWidth() < 16)
    return rewriter.notifyMatchFailure(op, "it has no mode to expand");
  ImplicitLocOpBuilder builder(op.getLoc(), rewriter);
  Expr value(builder, op.getIn());
  Type narrow = getElementTypeOrSelf(op.getType());
  Expr nearest = value.to(narrow);
  auto measure = [&](Expr bits) {
    return value.make<math::AbsFOp>(
        bits.bitcast(narrow).to(value.getElementType()));
  };
  Expr size = value.make<math::AbsFOp>(value);
  Expr bits = nearest.asInt(nearest.getBitWidth());
  Expr inner = select(size < measure(bits), bits - 1, bits);
  Expr outer = select(measure(bits) < size, bits + 1, bits);
  switch (*op.getRoundingmode()) {
  case Mode::to_nearest_even:
    break;
  case Mode::downward:
    bits = select(value < 0, outer, inner);
    break;
  case Mode::upward:
    bits = select(value < 0, inner, outer);
    break;
  case Mode::toward_zero:
    bits = inner;
    break;
  case Mode::to_nearest_away:
    bits = select(isEqual(size - measure(inner), measure(outer) - size), outer,
                  bits);
    break;
  }
  rewriter.replaceOp(op, Value(bits.bitcast(narrow)));
  return success();
}

/// Upstream's bufferization takes 0 times a dynamic size to be static, which
/// its verifier then refuses.
static LogicalResult decomposeEmptyCollapse(tensor::CollapseShapeOp op,
                                            PatternRewriter &rewriter) {
  if (op.getType().hasStaticShape() ||
      !llvm::is_contained(op.getSrcType().getShape(), 0))
    return rewriter.notifyMatchFailure(op, "it is static or has elements");
  ImplicitLocOpBuilder builder(op.getLoc(), rewriter);
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(builder, op.getLoc(), op.getSrc());
  auto joined = llvm::map_to_vector(
      op.getReassociationIndices(), [&](ArrayRef<int64_t> group) {
        return toSize(emitProduct(
            builder, ArrayRef(sizes).slice(group.front(), group.size())));
      });
  Value empty =
      tensor::EmptyOp::create(builder, joined, op.getType().getElementType());
  rewriter.replaceOpWithNewOp<tensor::CastOp>(op, op.getType(), empty);
  return success();
}

/// Lifting branches to loops gives poison to what a path leaves undefined.
static LogicalResult decomposePoison(ub::PoisonOp op,
                                     PatternRewriter &rewriter) {
  auto type = dyn_cast<RankedTensorType>(op.getType());
  if (!type)
    return rewriter.notifyMatchFailure(op, "it is no ranked tensor");
  Value zero = arith::ConstantIndexOp::create(rewriter, op.getLoc(), 0);
  rewriter.replaceOpWithNewOp<tensor::EmptyOp>(
      op, type, SmallVector<Value>(type.getNumDynamicDims(), zero));
  return success();
}

namespace {
struct DecomposePass : fpq::impl::DecomposePassBase<DecomposePass> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(decomposeSoftmax)
        .add(decomposePack)
        .add(decomposeBitcast)
        .add(decomposeConstantLoad)
        .add(decomposeEmptyCollapse)
        .add(decomposePoison)
        .add(decomposeRoundingMode)
        .add(decomposeUnPack)
        .add(decomposeReshape);
    linalg::populateDecomposePadPatterns(patterns);
    tensor::populateDecomposeTensorConcatPatterns(patterns);
    if (failed(applyPatternsGreedily(getOperation(), std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace
