//===- Rounding.cpp - Stochastic rounding ---------------------------------===//

#include "fpq/Format/Rounding.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>

using namespace llvm;
using namespace mlir::fpq;

static float roundToMultiple(float value, float unit, float chance) {
  float units = value / unit;
  float below = std::floor(units);
  return (chance < units - below ? below + 1 : below) * unit;
}

static float roundFloat(const FloatFormat &format, float value, uint32_t noise,
                        float chance) {
  int dropped = f32::kMantissaBits - format.mantissaBits;
  if (dropped == 0)
    return value;
  uint32_t bits = std::min(f32::toBits(std::abs(value)), format.getClampBits());
  if (format.bias != f32::kBias && bits < format.getMinNormalBits())
    return std::copysign(
        roundToMultiple(f32::fromBits(bits), format.getLeastValue(), chance),
        value);
  bits = (bits + (noise >> (32 - dropped))) >> dropped << dropped;
  return std::copysign(f32::fromBits(bits), value);
}

float mlir::fpq::roundStochastically(const Element &element, float value,
                                     uint32_t noise) {
  float chance = static_cast<float>(noise >> 8) * 0x1p-24F;
  if (std::isnan(value))
    return value;
  if (element.getKind() == Element::Kind::Float)
    return roundFloat(element.getFloatFormat(), value, noise, chance);
  if (element.getKind() == Element::Kind::Integer)
    return roundToMultiple(
        std::clamp(value, element.getMin(), element.getMax()),
        element.getIntegerUnit(), chance);

  ArrayRef<uint8_t> codes = element.getAscendingCodes();
  float result = element.decode(codes.front());
  for (auto [lowCode, highCode] : zip(codes, codes.drop_front())) {
    float low = element.decode(lowCode);
    float high = element.decode(highCode);
    if (chance * (high - low) < value - low)
      result = high;
  }
  return result;
}
