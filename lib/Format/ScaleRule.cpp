//===- ScaleRule.cpp - How scales are chosen ------------------------------===//

#include "fpq/Format/ScaleRule.h"

#include "Vectorized.h"

#include <cmath>

using namespace llvm;
using namespace mlir::fpq;

#include "fpq/Format/Enums.cpp.inc"

Error mlir::fpq::verifyScaleRule(ScaleRule rule, const Scheme &scheme) {
  auto misfit = [&](const Twine &reason) {
    return createStringError("scale rule '" + stringifyScaleRule(rule) + "' " +
                             reason);
  };
  const Element *scale = scheme.getScale();
  bool isPowerOfTwo = scale && scale->getKind() == Element::Kind::PowerOfTwo;
  if (!isSearch(rule) && !isPowerOfTwo)
    return misfit("chooses a power of two, but the scheme has " +
                  (scale ? scale->getName() : "no") + " scales");
  if (!scale)
    return misfit("has nothing to choose: the scheme has no scales");
  if (scheme.hasZeroPoints())
    return misfit("does not choose zero points");
  if (rule == ScaleRule::FourOverSix &&
      (isPowerOfTwo || scheme.getElement() != Element::get("e2m1")))
    return misfit(
        "needs f4E2M1FN elements, and scales that can be 1.5 times another");
  return Error::success();
}

int mlir::fpq::countCandidates(const Scheme &scheme, ScaleRule rule) {
  if (rule != ScaleRule::MSE)
    return rule == ScaleRule::FourOverSix ? 2 : 1;
  const Element &scale = *scheme.getScale();
  if (scale.getKind() == Element::Kind::PowerOfTwo)
    return 3;
  return scale.getBitWidth() == 8
             ? static_cast<int>(scale.getFloatFormat().getMaxCode())
             : kSearchFactors;
}

ExponentRule ExponentRule::get(ScaleRule rule, const Element &element) {
  constexpr int32_t kAnyMantissa = f32::kMantissaMask;
  switch (rule) {
  case ScaleRule::Ceil:
    return {1, kAnyMantissa, element.getMaxExponent()};
  case ScaleRule::RCeil:
    return {1 / element.getMax(), kAnyMantissa, 0};
  case ScaleRule::Even:
    return {1, 1 << (f32::kMantissaBits - 1 - element.getPrecision()),
            element.getMaxExponent()};
  default:
    return {1, 0, element.getMaxExponent()};
  }
}

FPQ_VECTORIZED static void chooseExponents(ExponentRule rule, int nudge,
                                           ArrayRef<float> amax, float global,
                                           bool divides, uint32_t *codes) {
  for (size_t i = 0, e = amax.size(); i < e; ++i) {
    float scaled =
        (divides ? amax[i] * global : amax[i] / global) * rule.factor;
    uint32_t exponent =
        (f32::toBits(scaled) + rule.carry) >> f32::kMantissaBits;
    int code = std::clamp(static_cast<int>(exponent) - rule.offset, 0, 0xFE);
    // Up to 2^-127, the least scale is enough. The carry would round it up.
    code = std::clamp((scaled <= 0x1p-127F ? 0 : code) + nudge, 0, 0xFE);
    codes[i] = std::isfinite(amax[i]) ? code : 0xFF;
  }
}

/// Writes the scales before their rounding. The order of operations is Model
/// Optimizer's under a multiplier, and compressed-tensors' under a divisor.
FPQ_VECTORIZED static void findIdealScales(const Scheme &scheme, float before,
                                           float after, ArrayRef<float> amax,
                                           float global, float *scales) {
  const Element &scale = *scheme.getScale();
  const float max = scheme.getElement().getMax();
  const float maxScale = scale.getMax();
  const bool divides = scheme.hasGlobalDivisor();
  const bool isNarrow = scale.getBitWidth() == 8;
  const float least = scale.getFloatFormat().getLeastValue();
  const float epsilon = std::ldexp(1.0F, -scale.getPrecision());
  for (size_t i = 0, e = amax.size(); i < e; ++i) {
    float top = amax[i] * before;
    float ideal = (divides ? top / max * global : top / (max * global)) * after;
    // Neither library lets an 8-bit scale be zero.
    float nonzero = divides ? (ideal <= least / 2 ? epsilon : ideal)
                            : (ideal == 0 ? 1 : std::max(ideal, least));
    ideal = std::min(isNarrow ? nonzero : ideal, maxScale);
    scales[i] = std::isfinite(amax[i]) && ideal == ideal
                    ? ideal
                    : f32::fromBits(f32::kQuietNan);
  }
}

void mlir::fpq::chooseScales(const Scheme &scheme, ScaleRule rule,
                             int candidate, ArrayRef<float> amax, float global,
                             MutableArrayRef<uint32_t> codes) {
  const Element &scale = *scheme.getScale();
  bool leastError = rule == ScaleRule::MSE;
  if (scale.getKind() == Element::Kind::PowerOfTwo)
    return chooseExponents(ExponentRule::get(rule, scheme.getElement()),
                           leastError ? candidate - 1 : 0, amax, global,
                           scheme.hasGlobalDivisor(), codes.data());
  if (leastError && scale.getBitWidth() == 8) {
    transform(amax, codes.begin(),
              [&, nan = scale.getFloatFormat().getNanCode()](float top) {
                return std::isfinite(top) ? candidate + 1 : nan;
              });
    return;
  }

  auto factor =
      static_cast<float>(kFirstSearchFactor + candidate * kSearchFactorStep);
  SmallVector<float, 512> ideal;
  ideal.resize_for_overwrite(amax.size());
  findIdealScales(scheme, leastError ? factor : 1,
                  rule == ScaleRule::FourOverSix && candidate == 1 ? 1.5F : 1,
                  amax, global, ideal.data());
  scale.encode(ideal, codes);
}

float mlir::fpq::getGlobalRange(const Scheme &scheme, ScaleRule rule) {
  const Element &scale = *scheme.getScale();
  float max = scheme.getElement().getMax();
  if (scale.getKind() != Element::Kind::Float || scale.getBitWidth() > 8)
    return max;
  // Four over six needs room for 1.5 times the largest scale: E4M3's 256.
  return max * (rule == ScaleRule::FourOverSix
                    ? std::ldexp(1.0F, scale.getMaxExponent())
                    : scale.getMax());
}

float mlir::fpq::chooseGlobalScale(const Scheme &scheme, ScaleRule rule,
                                   float amax) {
  float range = getGlobalRange(scheme, rule);
  float global = scheme.hasGlobalDivisor() ? range / amax : amax / range;
  return global == 0 || std::isinf(global) ? 1 : global;
}
