//===- Softmax.cpp - A softmax, in any spelling ---------------------------===//

#include "Softmax.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fpq;

namespace {
class SoftmaxMatcher {
public:
  SoftmaxMatcher(Tracer &tracer, const Dimension &keys)
      : tracer(tracer), keys(keys) {}

  std::optional<Softmax> match(const Term &term) {
    Term weights = tracer.resolveFloat(term);
    if (!weights.is<arith::SelectOp>() || !equals(weights.getOperand(1), 0))
      return matchPlain(weights);
    std::optional<Softmax> softmax = matchPlain(weights.getOperand(2));
    if (!softmax || !(isAllMasked(weights.getOperand(0), softmax->scores) ||
                      isNan(weights.getOperand(0), weights.getOperand(2))))
      return std::nullopt;
    return Softmax{softmax->scores, /*isSafe=*/true};
  }

private:
  bool equals(const Term &term, double number) {
    return tracer.getNumber(term) == number;
  }

  /// Matches a reduction by one of `Combiners`, along the keys alone.
  template <typename... Combiners>
  std::optional<Reduction> matchOverKeys(const Term &term) {
    int loops = 0;
    std::optional<Reduction> reduction = tracer.matchReduction(
        tracer.resolveFloat(term), [&](const SymbolicSize &) {
          ++loops;
          return keys;
        });
    return reduction && loops == 1 && isa<Combiners...>(reduction->combiner)
               ? reduction
               : std::nullopt;
  }

  /// Returns `x` if `term` is `x == number`.
  Term matchEquality(const Term &term, double number) {
    Term test = tracer.resolve(term);
    auto compare = dyn_cast_if_present<arith::CmpFOp>(test.getOp());
    return compare && compare.getPredicate() == arith::CmpFPredicate::OEQ &&
                   equals(test.getOperand(1), number)
               ? test.getOperand(0)
               : Term();
  }

  /// Takes `x == special ? replacement : x` off `term`, if it is that.
  bool skipGuard(Term &term, double special, double replacement) {
    term = tracer.resolveFloat(term);
    if (!term.is<arith::SelectOp>() || !equals(term.getOperand(1), replacement))
      return false;
    Term tested = matchEquality(term.getOperand(0), special);
    if (!tested || !tracer.isSame(tested, term.getOperand(2)))
      return false;
    term = tested;
    return true;
  }

  /// PyTorch's attention asks whether all of a row is minus infinity.
  bool isAllMasked(const Term &condition, const Term &scores) {
    std::optional<Reduction> all = matchOverKeys<arith::AndIOp>(condition);
    Term tested = all ? matchEquality(all->input, kMinusInfinity) : Term();
    Attribute init = tested ? tracer.getConstant(all->init) : nullptr;
    return init && matchPattern(init, m_One()) && tracer.isSame(tested, scores);
  }

  /// Its export to ONNX asks whether the weight is NaN.
  bool isNan(const Term &condition, const Term &weights) {
    Term test = tracer.resolve(condition);
    auto compare = dyn_cast_if_present<arith::CmpFOp>(test.getOp());
    return compare &&
           llvm::is_contained(
               {arith::CmpFPredicate::UNE, arith::CmpFPredicate::UNO},
               compare.getPredicate()) &&
           tracer.isSame(test.getOperand(0), weights) &&
           tracer.isSame(test.getOperand(1), weights);
  }

  /// Matches the largest of `scores`. It `isFinite` if all of them are masked.
  bool isMaximum(Term term, const Term &scores, bool &isFinite) {
    isFinite = skipGuard(term, kMinusInfinity, 0);
    term = tracer.resolveFloat(term);
    // JAX takes the larger of the maximum and of its initial value.
    for (unsigned side : {0, 1})
      if (term.is<arith::MaximumFOp>() &&
          equals(term.getOperand(side), kMinusInfinity))
        term = term.getOperand(1 - side);
    std::optional<Reduction> maximum =
        matchOverKeys<arith::MaximumFOp, arith::MaxNumFOp>(term);
    auto init = dyn_cast_if_present<FloatAttr>(
        maximum ? tracer.getConstant(maximum->init) : nullptr);
    if (!init || !tracer.isSame(maximum->input, scores))
      return false;
    APFloat start = init.getValue();
    isFinite |= start.isFinite();
    return start.isNaN() ? isa<arith::MaxNumFOp>(maximum->combiner)
                         : start.isNegative() &&
                               (start.isInfinity() || start.isLargest());
  }

  std::optional<Softmax> matchPlain(const Term &term) {
    Term weights = tracer.resolveFloat(term);
    if (auto op = weights.value.getDefiningOp<linalg::SoftmaxOp>()) {
      if (!tracer.axes.isSame(weights.layout[op.getDimension()], keys))
        return std::nullopt;
      return Softmax{{op.getInput(), weights.layout}};
    }
    if (weights.is<arith::DivFOp>())
      return matchQuotient(weights.getOperand(0), weights.getOperand(1));
    if (weights.is<arith::MulFOp>())
      for (unsigned side : {0, 1})
        if (Term factor = tracer.resolveFloat(weights.getOperand(side));
            factor.is<arith::DivFOp>() && equals(factor.getOperand(0), 1))
          return matchQuotient(weights.getOperand(1 - side),
                               factor.getOperand(1));
    return std::nullopt;
  }

  std::optional<Softmax> matchQuotient(const Term &numerator, Term divisor) {
    bool avoidsZero = skipGuard(divisor, 0, 1), isFinite = false;
    Term power = tracer.resolveFloat(numerator);
    std::optional<Reduction> sum = matchOverKeys<arith::AddFOp>(divisor);
    if (!power.is<math::ExpOp>() || !sum || !equals(sum->init, 0) ||
        !tracer.isSame(sum->input, power))
      return std::nullopt;
    Term shifted = tracer.resolveFloat(power.getOperand(0));
    if (!shifted.is<arith::SubFOp>() ||
        !isMaximum(shifted.getOperand(1), shifted.getOperand(0), isFinite))
      return std::nullopt;
    return Softmax{shifted.getOperand(0), avoidsZero && isFinite};
  }

  Tracer &tracer;
  const Dimension &keys;
};
} // namespace

std::optional<Softmax> Softmax::match(Tracer &tracer, const Term &weights,
                                      const Dimension &keys) {
  return SoftmaxMatcher(tracer, keys).match(weights);
}
