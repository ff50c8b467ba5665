//===- Casts.cpp - What LLVM expects of a compiler's library --------------===//

#include "fpq/Runtime/Runtime.h"

#include <cstring>

float fpqTruncateToBF16(float value) {
  uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof(bits));
  bits = value != value ? bits >> 16 | 0x40
                        : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  std::memcpy(&value, &bits, sizeof(bits));
  return value;
}
