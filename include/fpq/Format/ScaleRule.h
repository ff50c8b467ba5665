//===- ScaleRule.h - How scales are chosen ----------------------*- C++ -*-===//

#ifndef FPQ_FORMAT_SCALERULE_H
#define FPQ_FORMAT_SCALERULE_H

#include "fpq/Format/Enums.h"
#include "fpq/Format/Scheme.h"

namespace mlir::fpq {

/// Checks that `rule` can choose the scales of `scheme`.
llvm::Error verifyScaleRule(ScaleRule rule, const Scheme &scheme);

/// Returns whether `rule` compares the errors of several scales.
inline bool isSearch(ScaleRule rule) {
  return rule == ScaleRule::MSE || rule == ScaleRule::FourOverSix;
}

/// Returns how many scales `rule` tries for each block. They ascend.
int countCandidates(const Scheme &scheme, ScaleRule rule);

/// Model Optimizer's search among wide scales multiplies amax by this many
/// evenly spaced factors.
constexpr int kSearchFactors = 39;
constexpr double kFirstSearchFactor = 0.25;
constexpr double kSearchFactorStep =
    (4 - kFirstSearchFactor) / (kSearchFactors - 1);

/// An E8M0 rule as arithmetic on f32 bits. The scale's code is
/// `((bits(amax * factor) + carry) >> 23) - offset`, clamped to [0, 254].
struct ExponentRule {
  float factor;
  int32_t carry;
  int32_t offset;

  static ExponentRule get(ScaleRule rule, const Element &element);
};

/// Writes the code of the `candidate`-th scale for each block, from its largest
/// magnitude: a NaN code if that is not finite.
void chooseScales(const Scheme &scheme, ScaleRule rule, int candidate,
                  llvm::ArrayRef<float> amax, float global,
                  llvm::MutableArrayRef<uint32_t> codes);

/// Returns the magnitude that the global scale takes a tensor's largest to, so
/// that the block scales use the whole range of their type.
float getGlobalRange(const Scheme &scheme, ScaleRule rule);
/// Returns the global scale over values whose largest finite magnitude is
/// `amax`.
float chooseGlobalScale(const Scheme &scheme, ScaleRule rule, float amax);

} // namespace mlir::fpq

#endif // FPQ_FORMAT_SCALERULE_H
