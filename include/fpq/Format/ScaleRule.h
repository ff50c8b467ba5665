//===- ScaleRule.h - How a block's scale is chosen --------------*- C++ -*-===//

#ifndef FPQ_FORMAT_SCALERULE_H
#define FPQ_FORMAT_SCALERULE_H

#include "fpq/Format/Scheme.h"

namespace mlir::fpq {

/// How a block's largest magnitude, `amax = m * 2^e` with 1 <= m < 2, becomes
/// an E8M0 scale. `emax` is the exponent of the element's largest value.
enum class ScaleRule : uint8_t {
  /// 2^(e - emax), as in OCP MX. The largest elements may clip.
  Floor,
  /// Twice that if m > 1.
  Ceil,
  /// amax / max, rounded up to a power of two.
  RCeil,
  /// `Floor` of amax once it is rounded to the element's precision.
  Even,
};

llvm::StringRef stringifyScaleRule(ScaleRule rule);
/// Finds a rule by name. The error lists the names.
llvm::Expected<ScaleRule> parseScaleRule(llvm::StringRef name);
/// Checks that `rule` can choose the scales of `scheme`.
llvm::Error verifyScaleRule(ScaleRule rule, const Scheme &scheme);

/// An E8M0 rule as arithmetic on f32 bits. The scale's code is
/// `((bits(amax * factor) + carry) >> 23) - offset`, clamped to [0, 254].
struct ExponentRule {
  float factor;
  int32_t carry;
  int32_t offset;

  static ExponentRule get(ScaleRule rule, const Element &element);
};

/// Returns the code of the scale for a block whose largest magnitude is `amax`,
/// or a NaN code if that is not finite.
uint32_t chooseScale(const Scheme &scheme, ScaleRule rule, float amax,
                     float global);

/// Returns the global scale for a tensor whose largest finite magnitude is
/// `amax`.
float chooseGlobalScale(const Scheme &scheme, float amax);

} // namespace mlir::fpq

#endif // FPQ_FORMAT_SCALERULE_H
