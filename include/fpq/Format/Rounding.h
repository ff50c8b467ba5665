//===- Rounding.h - Stochastic rounding -------------------------*- C++ -*-===//
//
// An element's noise is a hash of the seed and its index, so it does not depend
// on which thread computes it. The hash is SplitMix64's (Steele, Lea and Flood,
// 2014).
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_FORMAT_ROUNDING_H
#define FPQ_FORMAT_ROUNDING_H

#include "fpq/Format/Element.h"

namespace mlir::fpq {

/// Returns 32 random bits, in the low half, for the element at `index`. `Word`
/// is a 64-bit integer or IR, and `constant` makes one of a number.
template <typename Word, typename MakeWord>
Word getNoise(uint64_t seed, Word index, MakeWord constant) {
  auto mix = [](auto word, auto constant) {
    word = (word ^ (word >> 30)) * constant(0xBF58476D1CE4E5B9);
    word = (word ^ (word >> 27)) * constant(0x94D049BB133111EB);
    return word ^ (word >> 31);
  };
  uint64_t start = mix(seed, [](uint64_t number) { return number; });
  Word state = (index + 1) * constant(0x9E3779B97F4A7C15) + constant(start);
  return mix(state, constant) >> 32;
}

/// Returns one of the two values of `element` that lie around `value`. Past the
/// ends it saturates, and NaN stays NaN.
float roundStochastically(const Element &element, float value, uint32_t noise);

} // namespace mlir::fpq

#endif // FPQ_FORMAT_ROUNDING_H
