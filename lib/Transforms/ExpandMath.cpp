//===- ExpandMath.cpp - Math without a library ----------------------------===//

#include "fpq/Builder/Expr.h"
#include "fpq/Transforms/Passes.h"

#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_EXPANDDEVICEMATHPASS
#include "fpq/Transforms/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

/// Upstream's expansion gives NaN for every negative base.
static Expr emitPower(ArrayRef<Expr> x) {
  Expr base = x[0].toF32(), exponent = x[1].toF32();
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
  return select(isWhole(exponent), ofInteger, ofFraction);
}

/// Upstream's reduces the angle in f32, which at the positions of a long
/// context leaves a rotary embedding few bits.
template <int QuarterTurns>
static Expr emitSine(ArrayRef<Expr> x) {
  constexpr double kQuarter = llvm::numbers::pi / 2,
                   kRestOfQuarter = 0x1.1a62633145c07p-54;
  Expr angle = x[0].to(x[0].getBuilder().getF64Type());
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
  Expr quadrant =
      quarters.toSigned(angle.getBuilder().getI64Type()) + QuarterTurns;
  Expr value =
      select(isEqual(quadrant & 1, 0), angle * sumSeries(1), sumSeries(0));
  return select(isEqual(quadrant & 2, 0), value, value * -1);
}

static Expr emitLog10(ArrayRef<Expr> x) {
  return x[0].make<math::LogOp>(x[0].toF32()) * llvm::numbers::log10e;
}

/// Replaces an op with `Emit`, which is accurate to f32.
template <typename Op, Expr (*Emit)(ArrayRef<Expr>)>
static LogicalResult expandInF32(Op op, PatternRewriter &rewriter) {
  Type type = getElementTypeOrSelf(op.getType());
  if (type.getIntOrFloatBitWidth() > 32)
    return rewriter.notifyMatchFailure(op, "it is wider than f32");
  ImplicitLocOpBuilder builder(op.getLoc(), rewriter);
  rewriter.replaceOp(op,
                     Value(Emit(toExprs(builder, op->getOperands())).to(type)));
  return success();
}

/// Squares and multiplies, as a CPU does. A negative power of a float is the
/// reciprocal, and that of an integer is zero unless it is 1 or -1.
static Expr emitIntegerPower(Expr base, Expr exponent) {
  Type type = base.getType();
  if (isa<FloatType>(type) && base.getBitWidth() < 32)
    return emitIntegerPower(base.toF32(), exponent).to(type);
  Expr isNegative = exponent.make<arith::CmpIOp>(arith::CmpIPredicate::slt,
                                                 exponent, exponent.like(0));
  Expr power = emitWhile(
      {base.like(1), base, select(isNegative, 0 - exponent, exponent)},
      [](const Exprs &state) { return 0 < state[2]; },
      [](const Exprs &state) {
        Expr product = state[0], square = state[1], bits = state[2];
        return Exprs{select(isEqual(bits & 1, 0), product, product * square),
                     square * square, bits >> 1};
      })[0];
  Expr inverse = isa<FloatType>(type)
                     ? 1 / power
                     : select(isEqual(base, 1) | isEqual(base, -1), power, 0);
  return select(isNegative, inverse, power);
}

/// LLVM's `x - trunc(x / y) * y` is wrong once the quotient is rounded. This is
/// long division, in which every subtraction is exact.
static Expr emitRemainder(Expr dividend, Expr divisor) {
  Type type = dividend.getType();
  if (dividend.getBitWidth() < 32)
    return emitRemainder(dividend.toF32(), divisor.toF32()).to(type);
  Expr x = dividend.make<math::AbsFOp>(dividend);
  Expr y = divisor.make<math::AbsFOp>(divisor);
  Expr isDefined = (0 < y) & (x < std::numeric_limits<double>::infinity());
  Expr multiple = emitWhile(
      y, [&](const Exprs &state) { return isDefined & (state[0] * 2 <= x); },
      [](const Exprs &state) { return Exprs{state[0] * 2}; })[0];
  Expr rest = emitWhile(
      {x, multiple},
      [&](const Exprs &state) { return isDefined & (y <= state[0]); },
      [](const Exprs &state) {
        Expr rest = state[0], multiple = state[1];
        return Exprs{select(multiple <= rest, rest - multiple, rest),
                     multiple * 0.5};
      })[0];
  return select(isDefined, rest.make<math::CopySignOp>(rest, dividend),
                std::numeric_limits<double>::quiet_NaN());
}

/// Replaces a binary op with `Emit`, which loops, and so takes one lane at a
/// time.
template <typename Op, Expr (*Emit)(Expr, Expr)>
static LogicalResult expandEachLane(Op op, PatternRewriter &rewriter) {
  ImplicitLocOpBuilder builder(op.getLoc(), rewriter);
  Expr lhs(builder, op.getLhs()), rhs(builder, op.getRhs());
  auto type = dyn_cast<VectorType>(op.getType());
  if (!type) {
    rewriter.replaceOp(op, Value(Emit(lhs, rhs)));
    return success();
  }
  SmallVector<Value> lanes;
  for (int64_t lane : llvm::seq(lhs.getLanes()))
    lanes.push_back(Emit(lhs.getLane(lane), rhs.getLane(lane)));
  rewriter.replaceOpWithNewOp<vector::FromElementsOp>(op, type, lanes);
  return success();
}

static bool isWiderThanF64(Type type) {
  auto element = dyn_cast<FloatType>(getElementTypeOrSelf(type));
  return element && element.getWidth() > 64;
}

bool fpq::needsMathLibrary(Operation *op) {
  return isa_and_present<math::MathDialect>(op->getDialect()) &&
         !isa<math::AbsFOp, math::AbsIOp, math::CeilOp, math::CopySignOp,
              math::CountLeadingZerosOp, math::CountTrailingZerosOp,
              math::CtPopOp, math::FloorOp, math::FmaOp, math::IsFiniteOp,
              math::IsInfOp, math::IsNaNOp, math::RoundEvenOp, math::RoundOp,
              math::RsqrtOp, math::SqrtOp, math::TruncOp>(op);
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
    patterns.add(expandInF32<math::PowFOp, emitPower>)
        .add(expandInF32<math::Log10Op, emitLog10>)
        .add(expandEachLane<math::FPowIOp, emitIntegerPower>)
        .add(expandEachLane<math::IPowIOp, emitIntegerPower>)
        .add(expandEachLane<arith::RemFOp, emitRemainder>)
        .add(expandInF32<math::SinOp, emitSine<0>>)
        .add(expandInF32<math::CosOp, emitSine<1>>);
    math::populateExpansionPatterns(
        patterns,
        {"acosh", "asinh", "atanh", "clampf", "cosh", "exp2", "sinh", "tan"});
    populateMathF32ExpansionPatterns(patterns, isApproximated);
    populateMathPolynomialApproximationPatterns(patterns, isApproximated);
    (void)applyPatternsGreedily(getOperation(), std::move(patterns));

    // LLVM would abort on these.
    getOperation()->walk([&](Operation *op) {
      if (!needsMathLibrary(op) &&
          llvm::none_of(op->getResultTypes(), isWiderThanF64))
        return WalkResult::advance();
      emitError(op->getLoc())
          << describeOp(op) << ", on " << op->getResult(0).getType()
          << ", has no lowering without a math library";
      signalPassFailure();
      return WalkResult::interrupt();
    });
  }
};
} // namespace
