//===- Casts.cpp - What LLVM expects of a compiler's library --------------===//

#include "fpq/Runtime/Runtime.h"

#include <cmath>
#include <cstring>

float fpqTruncateToBF16(float value) {
  uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof(bits));
  bits = value != value ? bits >> 16 | 0x40
                        : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  std::memcpy(&value, &bits, sizeof(bits));
  return value;
}

// Rounding to odd on the way keeps the second rounding from seeing a false tie.
float fpqTruncateF64ToBF16(double value) {
  auto narrow = static_cast<float>(value);
  uint32_t bits = 0;
  std::memcpy(&bits, &narrow, sizeof(bits));
  if (std::abs(narrow) > std::abs(value))
    --bits;
  if (narrow != value)
    bits |= 1;
  std::memcpy(&narrow, &bits, sizeof(bits));
  return fpqTruncateToBF16(narrow);
}
