//===- ScaleRule.cpp - How a block's scale is chosen ----------------------===//

#include "fpq/Format/ScaleRule.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>

using namespace llvm;
using namespace mlir::fpq;

static constexpr StringRef kRuleNames[] = {"floor", "ceil", "rceil", "even"};

StringRef mlir::fpq::stringifyScaleRule(ScaleRule rule) {
  return kRuleNames[static_cast<size_t>(rule)];
}

Expected<ScaleRule> mlir::fpq::parseScaleRule(StringRef name) {
  for (auto [index, known] : enumerate(kRuleNames))
    if (name == known)
      return static_cast<ScaleRule>(index);
  return createStringError("unknown scale rule '" + name +
                           "'; the known ones are " +
                           join(ArrayRef(kRuleNames), ", "));
}

Error mlir::fpq::verifyScaleRule(ScaleRule rule, const Scheme &scheme) {
  const Element *scale = scheme.getScale();
  if (scale && scale->getKind() == Element::Kind::PowerOfTwo)
    return Error::success();
  return createStringError("scale rule '" + stringifyScaleRule(rule) +
                           "' chooses a power of two, but the scheme has " +
                           (scale ? scale->getName() : "no") + " scales");
}

ExponentRule ExponentRule::get(ScaleRule rule, const Element &element) {
  constexpr int32_t kAnyMantissa = f32::kMantissaMask;
  switch (rule) {
  case ScaleRule::Floor:
    return {1, 0, element.getMaxExponent()};
  case ScaleRule::Ceil:
    return {1, kAnyMantissa, element.getMaxExponent()};
  case ScaleRule::RCeil:
    return {1 / element.getMax(), kAnyMantissa, 0};
  case ScaleRule::Even:
    return {1, 1 << (f32::kMantissaBits - 1 - element.getPrecision()),
            element.getMaxExponent()};
  }
  llvm_unreachable("unknown scale rule");
}

static uint32_t chooseExponent(ExponentRule rule, float amax) {
  float scaled = amax * rule.factor;
  // Up to 2^-127, the least scale is enough. The carry would round it up.
  if (scaled <= 0x1p-127F)
    return 0;
  uint32_t exponent = (f32::toBits(scaled) + rule.carry) >> f32::kMantissaBits;
  return std::clamp(static_cast<int32_t>(exponent) - rule.offset, 0, 0xFE);
}

uint32_t mlir::fpq::chooseScale(const Scheme &scheme, ScaleRule rule,
                                float amax, float global) {
  const Element &element = scheme.getElement();
  const Element &scale = *scheme.getScale();
  if (scale.getKind() == Element::Kind::PowerOfTwo)
    return std::isfinite(amax)
               ? chooseExponent(ExponentRule::get(rule, element), amax / global)
               : 0xFF;
  if (!std::isfinite(amax))
    return scale.getFloatFormat().getNanCode();

  float ideal = amax / (element.getMax() * global);
  // Model Optimizer's NVFP4 recipe: an 8-bit scale is never zero.
  if (scale.getBitWidth() == 8)
    ideal = ideal == 0 ? 1 : std::max(ideal, scale.decode(1));
  return scale.encode(std::min(ideal, scale.getMax()));
}

float mlir::fpq::chooseGlobalScale(const Scheme &scheme, float amax) {
  float global = amax / scheme.getGlobalRange();
  return global == 0 ? 1 : global;
}
