//===- ScaleFit.h - Scales by least squares ---------------------*- C++ -*-===//
//
// GGUF's formats are made for scales that are searched for. Each trial rounds a
// block with a slightly different scale, and then fits the scale and the offset
// to the codes that it got, by weighted least squares.
//
// The host codec and generated code both run this text, so they agree to the
// bit. A `Block` supplies the values of one block, padded with zeros, and
// arithmetic on a `Real`, which is a vector of f32 or IR:
//
//   getConstant(number), select(condition, a, b)
//   round(element, x)           the element's value that is nearest to x
//   fold(state, body)           state = body(state, x) for each value, in order
//   repeat(count, state, body)  state = body(state, index) for each index
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_FORMAT_SCALEFIT_H
#define FPQ_FORMAT_SCALEFIT_H

#include "fpq/Format/Scheme.h"

#include <array>
#include <limits>

namespace mlir::fpq {

/// Half of f16's least value. Added to a super-block's factor, it rounds a
/// subnormal one up, which would otherwise clip the scales or become zero.
constexpr float kSuperScaleBias = 0x1p-25F;

template <typename Block>
class ScaleFit {
public:
  using Real = typename Block::Real;
  template <size_t N>
  using Reals = std::array<Real, N>;

  ScaleFit(const Scheme &scheme, const Block &block)
      : scheme(scheme), element(scheme.getElement()), block(block),
        hasOffsets(scheme.hasOffsets()), zero(block.getConstant(0)) {
    auto extremes =
        block.fold(Reals<3>{zero, zero, zero}, [&](Reals<3> s, Real x) {
          return Reals<3>{lesser(limit(x), s[0]), greater(limit(x), s[1]),
                          s[2] + x * 0.0F};
        });
    std::tie(low, high, poison) = std::tuple_cat(extremes);
    peak = block.select(high < zero - low, low, high);
    perPeak = 1.0F / nonzero(peak);
  }

  /// Returns the scale and the offset, not yet rounded. The offset is at most
  /// 0. A block that is not finite has a NaN scale.
  Reals<2> fit() const {
    Reals<3> best = {zero, zero, zero};
    if (hasOffsets) {
      best = {(high - low) / element.getMax(), low, zero};
      best = sweep(kWithOffsets, element.getMax(), low, high - low, best);
    } else {
      for (float end : getEnds())
        best = sweep(kWithoutOffsets, end, zero, peak, best);
    }
    return {best[0] + poison, block.select(poison < 1.0F, best[1], zero)};
  }

  /// Returns the integers that the super-block's `factors` best multiply, from
  /// the neighbours of the `fitted` scale and offset.
  Reals<2> chooseIntegers(Reals<2> fitted, Reals<2> factors) const {
    auto getNeighbour = [&](size_t which, Real index) {
      const Element &type = *scheme.getScale();
      Real nearest = block.round(type, fitted[which] / nonzero(factors[which]));
      return block.round(
          type, nearest + block.select(index < 2.0F, index, zero - 1.0F));
    };
    Reals<3> best = {zero, zero, zero + std::numeric_limits<float>::infinity()};
    best = block.repeat(3, best, [&](Reals<3> best, Real i) {
      return block.repeat(hasOffsets ? 3 : 1, best, [&](Reals<3> best, Real j) {
        Reals<3> trial = {getNeighbour(0, i), getNeighbour(1, j), zero};
        trial[2] = measureError(trial[0] * factors[0], trial[1] * factors[1]);
        return choose(trial[2] < best[2], trial, best);
      });
    });
    return {best[0], best[1]};
  }

private:
  /// The trials stretch the codes' range by `first`, `first + step` and so on,
  /// in units of about one code.
  struct Sweep {
    int count;
    float first, step;
  };
  static constexpr Sweep kWithOffsets = {13, -1.5F, 0.25F};
  static constexpr Sweep kWithoutOffsets = {11, -4, 0.5F};

  /// No scheme's values come near these bounds, within which no sum leaves
  /// f32's normal range.
  static constexpr float kLargest = 0x1p40F, kLeastSpan = 0x1p-40F;

  /// Codes that are all the same leave only rounding errors in their variance.
  static constexpr float kLeastSpread = 0x1p-16F;
  /// How much more the peak's error counts than that of a zero. With more, the
  /// plain squared error would pass that of ggml's quantizers.
  static constexpr float kEmphasis = 12, kEmphasisWithOffsets = 1.5F;

  Real lesser(Real a, Real b) const { return block.select(a < b, a, b); }
  Real greater(Real a, Real b) const { return block.select(b < a, a, b); }
  Real magnitude(Real x) const { return greater(x, zero - x); }
  Real limit(Real x) const {
    return greater(lesser(x, zero + kLargest), zero - kLargest);
  }
  Real nonzero(Real x) const {
    return block.select(magnitude(x) < kLeastSpan, zero + 1.0F, x);
  }
  template <typename Condition>
  Reals<3> choose(Condition takesFirst, Reals<3> a, Reals<3> b) const {
    for (size_t i = 0; i < a.size(); ++i)
      a[i] = block.select(takesFirst, a[i], b[i]);
    return a;
  }

  /// Returns how much the error of `x` counts. A model depends the most on its
  /// large weights, and is worse off with the plain least squares.
  Real weigh(Real x) const {
    Real share = x * perPeak;
    return share * share * (hasOffsets ? kEmphasisWithOffsets : kEmphasis) +
           1.0F;
  }

  /// Returns the element's least and greatest values.
  std::array<float, 2> getEnds() const {
    if (element.getKind() == Element::Kind::Integer)
      return {element.getMin(), element.getMax()};
    return {element.decode(element.getAscendingCodes().front()),
            element.decode(element.getAscendingCodes().back())};
  }

  /// Tries codes that take `origin` to 0, and `span` from there to near `end`.
  /// Returns the best scale and offset, and the squared error that they remove.
  Reals<3> sweep(Sweep trials, float end, Real origin, Real span,
                 Reals<3> best) const {
    float perCode = std::ldexp(1.0F, -element.getBitWidth());
    return block.repeat(trials.count, best, [&](Reals<3> best, Real index) {
      Real stretch = (index * trials.step + trials.first) * perCode + 1.0F;
      Reals<3> trial = regress(origin, stretch * end / nonzero(span));
      return choose(best[2] < trial[2], trial, best);
    });
  }

  /// Fits a line to the values, against the codes of `(x - origin) * factor`.
  Reals<3> regress(Real origin, Real factor) const {
    auto [total, sumQ, sumQQ, sumX, sumQX] = block.fold(
        Reals<5>{zero, zero, zero, zero, zero}, [&](Reals<5> s, Real x) {
          x = limit(x);
          Real q = block.round(element, (x - origin) * factor);
          Real weight = weigh(x), weighted = weight * q;
          return Reals<5>{s[0] + weight, s[1] + weighted, s[2] + weighted * q,
                          s[3] + weight * x, s[4] + weighted * x};
        });
    Real offset = zero;
    if (hasOffsets) {
      Real spread = sumQQ * total - sumQ * sumQ;
      offset = block.select(
          sumQQ * total * kLeastSpread < spread,
          lesser((sumQQ * sumX - sumQ * sumQX) / spread, zero), zero);
    }
    Real scale = (sumQX - offset * sumQ) / sumQQ;
    return {scale, offset, scale * sumQX + offset * sumX};
  }

  Real measureError(Real scale, Real offset) const {
    Real factor = 1.0F / nonzero(scale);
    return block.fold(Reals<1>{zero}, [&](Reals<1> s, Real x) {
      Real shifted = limit(x) - offset;
      Real error = block.round(element, shifted * factor) * scale - shifted;
      return Reals<1>{s[0] + weigh(limit(x)) * (error * error)};
    })[0];
  }

  const Scheme &scheme;
  const Element &element;
  const Block &block;
  bool hasOffsets;
  Real zero;
  /// The block's range with 0, the end of that which is further out, and its
  /// reciprocal.
  Real low, high, peak, perPeak;
  /// NaN if the block is not finite, and otherwise 0.
  Real poison;
};

} // namespace mlir::fpq

#endif // FPQ_FORMAT_SCALEFIT_H
