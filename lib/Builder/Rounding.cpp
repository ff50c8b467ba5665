//===- Rounding.cpp - Stochastic rounding, as IR --------------------------===//

#include "fpq/Format/Rounding.h"

#include "fpq/Builder/Codec.h"

using namespace mlir;
using namespace mlir::fpq;

static Expr roundToMultiple(Expr value, float unit, Expr chance) {
  Expr units = value * (1 / unit);
  Expr nearest = units + f32::kRoundingShift - f32::kRoundingShift;
  Expr below = select(units < nearest, nearest - 1, nearest);
  return select(chance < units - below, below + 1, below) * unit;
}

static Expr roundFloat(const FloatFormat &format, Expr value, Expr noise,
                       Expr chance) {
  int dropped = f32::kMantissaBits - format.mantissaBits;
  if (dropped == 0)
    return value;
  Expr magnitude = min(emitMagnitudeBits(value), format.getClampBits());
  Expr bits = (magnitude + (noise >> (32 - dropped))) >> dropped << dropped;
  if (format.bias != f32::kBias)
    bits = select(
        magnitude < format.getMinNormalBits(),
        roundToMultiple(magnitude.asF32(), format.getLeastValue(), chance)
            .asInt(32),
        bits);
  return (bits | (value.asInt(32) & ~f32::kMagnitudeMask)).asF32();
}

static Expr roundInCodebook(const Element &element, Expr value, Expr chance) {
  ArrayRef<uint8_t> codes = element.getAscendingCodes();
  Expr result = value.like(element.decode(codes.front()));
  for (auto [lowCode, highCode] : llvm::zip(codes, codes.drop_front())) {
    float low = element.decode(lowCode);
    float high = element.decode(highCode);
    result = select(chance * (high - low) < value - low, high, result);
  }
  return result;
}

Expr fpq::emitRoundStochastically(const Element &element, Expr value,
                                  uint64_t seed, Expr index) {
  Expr noise = getNoise(seed, index, [&](uint64_t bits) {
                 return index.likeBits(bits);
               }).toInt(32);
  Expr chance = (noise >> 8).toSigned(value.getElementType()) * 0x1p-24;
  Expr result;
  if (element.getKind() == Element::Kind::Float)
    result = roundFloat(element.getFloatFormat(), value, noise, chance);
  else if (element.getKind() == Element::Kind::Integer)
    result =
        roundToMultiple(min(max(value, element.getMin()), element.getMax()),
                        element.getIntegerUnit(), chance);
  else
    result = roundInCodebook(element, value, chance);
  return select(isNan(value), value, result);
}
