//===- ExpandMath.cpp - Math without a CUDA library -----------------------===//

#include "fpq/Codegen/Expr.h"
#include "fpq/Conversion/FPQToNVVM/Passes.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_EXPANDDEVICEMATHPASS
#include "fpq/Conversion/FPQToNVVM/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

/// Upstream's expansion gives NaN for every negative base.
static LogicalResult expandPower(math::PowFOp op, PatternRewriter &rewriter) {
  if (getElementTypeOrSelf(op.getType()).getIntOrFloatBitWidth() > 32)
    return failure();
  ImplicitLocOpBuilder builder(op.getLoc(), rewriter);
  Expr base = Expr(builder, op.getLhs()).toF32(),
       exponent = Expr(builder, op.getRhs()).toF32();
  Expr magnitude = base.make<math::AbsFOp>(base);
  Expr power =
      base.make<math::ExpOp>(exponent * base.make<math::LogOp>(magnitude));
  power = select(isEqual(exponent, 0) | isEqual(magnitude, 1), 1, power);
  auto isWhole = [](Expr value) {
    return isEqual(value.make<math::FloorOp>(value), value);
  };
  Expr ofInteger = select(isWhole(exponent * 0.5), power,
                          base.make<math::CopySignOp>(power, base));
  Expr ofFraction =
      select(base < 0, std::numeric_limits<double>::quiet_NaN(), power);
  rewriter.replaceOp(op, Value(select(isWhole(exponent), ofInteger, ofFraction)
                                   .to(getElementTypeOrSelf(op.getType()))));
  return success();
}

/// Upstream's reduces the angle in f32, which at the positions of a long
/// context leaves a rotary embedding few bits.
template <typename Op>
static LogicalResult expandSine(Op op, PatternRewriter &rewriter) {
  constexpr double kQuarter = llvm::numbers::pi / 2,
                   kRestOfQuarter = 0x1.1a62633145c07p-54;
  if (getElementTypeOrSelf(op.getType()).getIntOrFloatBitWidth() > 32)
    return failure();
  ImplicitLocOpBuilder builder(op.getLoc(), rewriter);
  Expr angle = Expr(builder, op.getOperand()).to(builder.getF64Type());
  Expr quarters = angle.make<math::RoundEvenOp>(angle * (1 / kQuarter));
  for (double part : {kQuarter, kRestOfQuarter})
    angle = multiplyAdd(quarters, angle.like(-part), angle);
  angle = angle.toF32();

  // Taylor's series of the cosine, and of the sine over its angle.
  auto sumSeries = [&](int firstPower) {
    Expr sum = angle.like(1);
    for (int power = firstPower + 10; power > firstPower; power -= 2)
      sum = multiplyAdd(sum, angle * angle * (-1.0 / (power * (power - 1))),
                        sum.like(1));
    return sum;
  };
  Expr quadrant = quarters.toSigned(builder.getI64Type()) +
                  (std::is_same_v<Op, math::CosOp> ? 1 : 0);
  Expr value =
      select(isEqual(quadrant & 1, 0), angle * sumSeries(1), sumSeries(0));
  value = select(isEqual(quadrant & 2, 0), value, value * -1);
  rewriter.replaceOp(op, Value(value.to(getElementTypeOrSelf(op.getType()))));
  return success();
}

static bool hasInstructions(Operation *op) {
  return isa<math::AbsFOp, math::AbsIOp, math::CeilOp, math::CopySignOp,
             math::FloorOp, math::FmaOp, math::IsFiniteOp, math::IsInfOp,
             math::IsNaNOp, math::RoundEvenOp, math::RoundOp, math::RsqrtOp,
             math::SqrtOp, math::TruncOp>(op);
}

namespace {
struct ExpandDeviceMathPass
    : fpq::impl::ExpandDeviceMathPassBase<ExpandDeviceMathPass> {
  void runOnOperation() override {
    RewritePatternSet simplifications(&getContext());
    populateMathAlgebraicSimplificationPatterns(simplifications);
    (void)applyPatternsGreedily(getOperation(), std::move(simplifications));

    RewritePatternSet patterns(&getContext());
    auto isApproximated = [&](StringRef name) {
      return !llvm::is_contained({"math.cos", "math.rsqrt", "math.sin"}, name);
    };
    patterns.add(expandPower)
        .add(expandSine<math::SinOp>)
        .add(expandSine<math::CosOp>);
    math::populateExpansionPatterns(patterns,
                                    {"acosh", "asinh", "atanh", "clampf",
                                     "cosh", "exp2", "fpowi", "sinh", "tan"});
    populateMathF32ExpansionPatterns(patterns, isApproximated);
    populateMathPolynomialApproximationPatterns(patterns, isApproximated);
    (void)applyPatternsGreedily(getOperation(), std::move(patterns));

    // LLVM would abort on these.
    getOperation()->walk([&](Operation *op) {
      if (!isa_and_present<math::MathDialect>(op->getDialect()) ||
          hasInstructions(op))
        return WalkResult::advance();
      emitError(op->getLoc())
          << "'" << op->getName() << "' of " << op->getResult(0).getType()
          << " has no lowering without a math library";
      signalPassFailure();
      return WalkResult::interrupt();
    });
  }
};
} // namespace
