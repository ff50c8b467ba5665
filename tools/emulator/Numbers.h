//===- Numbers.h - PTX's types ----------------------------------*- C++ -*-===//

#ifndef FPQ_TOOLS_EMULATOR_NUMBERS_H
#define FPQ_TOOLS_EMULATOR_NUMBERS_H

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>

namespace ptx {

/// What the emulated program did wrong, or what the emulator does not know.
using Fault = std::runtime_error;

inline void require(bool condition, const char *complaint) {
  if (!condition)
    throw Fault(complaint);
}

inline uint64_t getField(uint64_t bits, int first, int count) {
  return count >= 64 ? bits : bits >> first & ((uint64_t{1} << count) - 1);
}

/// A fundamental type, or one of the narrow floats.
struct Type {
  /// What the top exponent of a float holds.
  enum Top : uint8_t { Numbers, OneNan, Infinities };

  /// 'b', 'u', 's', 'p' for a predicate, 'f', or 'e' for a bare exponent.
  char kind;
  int bits;
  int mantissaBits = 0;
  Top top = Infinities;
  /// How many share a register, as in `bf16x2`.
  int count = 1;

  static std::optional<Type> parse(std::string name);
  bool isFloat() const { return kind == 'f' || kind == 'e'; }

  /// Widens an integer to 64 bits by its sign, if it has one.
  uint64_t extend(uint64_t value) const {
    return kind == 's' ? int64_t(value << (64 - bits)) >> (64 - bits)
                       : getField(value, 0, bits);
  }
  double decode(uint64_t code) const;
  /// Rounds to nearest even. Any NaN becomes the canonical one.
  uint64_t encode(double value, bool saturate = false) const;
};

inline const Type kF32{'f', 32, 23};

} // namespace ptx

#endif // FPQ_TOOLS_EMULATOR_NUMBERS_H
