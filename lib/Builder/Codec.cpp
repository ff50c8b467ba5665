//===- Codec.cpp - The codec as IR ----------------------------------------===//

#include "fpq/Builder/Codec.h"

#include "fpq/Format/Codec.h"
#include "fpq/Format/Hadamard.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fpq;
using NonFinite = FloatFormat::NonFinite;

static constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

Expr fpq::emitMagnitudeBits(Expr value) {
  return value.toF32().asInt(32) & f32::kMagnitudeMask;
}

Expr fpq::emitFiniteMagnitudeBits(Expr value) {
  Expr bits = emitMagnitudeBits(value);
  return select(bits < f32::kInfinity, bits, 0);
}

//===----------------------------------------------------------------------===//
// Encoding
//===----------------------------------------------------------------------===//

static Expr encodeInThreeBinades(const FloatFormat &format, Expr value) {
  Expr magnitude = emitMagnitudeBits(value);
  Expr code = magnitude.like(f32::toBits(format.getBinadeShift(0)) +
                             format.getMaxCode());
  for (int binade = 0; binade < 3; ++binade)
    code = min(code, (magnitude.asF32() * std::ldexp(1.0, -binade) +
                      format.getBinadeShift(binade))
                         .asInt(32));
  code = code & (format.getSignBit() - 1);
  Expr sign = value.asInt(32).shiftRightSigned(31) & format.getSignBit();
  return select(isNan(value), 0, code | sign);
}

static Expr encodeFloat(const FloatFormat &format, Expr value) {
  if (format.hasThreeBinades())
    return encodeInThreeBinades(format, value);
  int dropped = f32::kMantissaBits - format.mantissaBits;
  if (dropped == 0)
    return value.asInt(32);
  Expr magnitude = emitMagnitudeBits(value);
  Expr clamped = min(magnitude, format.getClampBits());

  // Rounding the bits lets a carry run from the mantissa into the exponent.
  Expr half = ((clamped >> dropped) & 1) + ((1 << (dropped - 1)) - 1);
  uint32_t rebias = uint32_t(f32::kBias - format.bias) << f32::kMantissaBits;
  Expr code = (clamped - rebias + half) >> dropped;
  if (format.bias != f32::kBias) {
    float shift = format.getSubnormalShift();
    Expr subnormal = (clamped.asF32() + shift).asInt(32) - f32::toBits(shift);
    code = select(clamped < format.getMinNormalBits(), subnormal, code);
  }

  Expr isNan = f32::kInfinity < magnitude;
  Expr sign = (value.asInt(32) >> 31)
              << (format.exponentBits + format.mantissaBits);
  if (format.nonFinite == NonFinite::None)
    return select(isNan, 0, code | sign);
  if (format.nonFinite == NonFinite::NanAsNegativeZero)
    sign = select(isEqual(code, 0), 0, sign);
  return select(isNan, format.getNanCode(), code) | sign;
}

static Expr encodeInteger(const Element &element, Expr value) {
  Expr clamped = min(max(value, element.getMin()), element.getMax());
  Expr units = clamped * (1 / element.getIntegerUnit());
  return (units + f32::kRoundingShift).asInt(32) &
         llvm::maxUIntN(element.getBitWidth());
}

static Expr encodeInCodebook(const Element &element, Expr value) {
  ArrayRef<uint8_t> codes = element.getAscendingCodes();
  Expr code = value.asInt(32).like(codes.front());
  for (auto [midpoint, above] :
       llvm::zip_equal(element.getMidpoints(), codes.drop_front()))
    code = select(midpoint < value, above, code);
  return code;
}

Expr fpq::emitEncode(const Element &element, Expr value) {
  if (element.getKind() == Element::Kind::Float)
    return encodeFloat(element.getFloatFormat(), value);
  value = select(isNan(value), 0, value);
  return element.getKind() == Element::Kind::Codebook
             ? encodeInCodebook(element, value)
             : encodeInteger(element, value);
}

//===----------------------------------------------------------------------===//
// Decoding
//===----------------------------------------------------------------------===//

/// Moves the fields into an f16, whose conversion handles subnormals, and then
/// corrects for the bias.
static Expr decodeFloat(const Element &element, Expr code) {
  constexpr int kHalfExponentBits = 5;
  constexpr int kHalfBias = 15;
  constexpr int kHalfNan = 0x7E00;
  const FloatFormat &format = element.getFloatFormat();
  if (format.exponentBits == 8)
    return (code.toInt(32) << (32 - element.getBitWidth())).asF32();

  int gap = kHalfExponentBits - format.exponentBits;
  int magnitudeMask = 0x7FFF >> gap;
  Expr top = code.toInt(16) << (16 - element.getBitWidth());
  Expr half = top.shiftRightSigned(gap) & (0x8000 | magnitudeMask);
  Expr halved;
  if (format.nonFinite == NonFinite::NanOnTop) {
    assert(gap == 1 && "one bit must complete the exponent of a NaN");
    // Only the largest magnitude carries into that bit.
    half = half | ((half + (1 << (10 - format.mantissaBits))) & 0x4000);
  } else if (format.nonFinite == NonFinite::NanAsNegativeZero) {
    // Where f16 has its infinities, this format has numbers.
    if (gap == 0) {
      halved = isEqual(half & 0x7C00, 0x7C00);
      half = select(halved, half - 0x400, half);
    }
    half = select(isEqual(top, 0x8000), kHalfNan, half);
  }
  Expr value = half.bitcast(code.getBuilder().getF16Type()).toF32() *
               std::ldexp(1.0, kHalfBias - format.bias);
  return halved ? select(halved, value * 2, value) : value;
}

static Expr decodePowerOfTwo(Expr code) {
  Expr bits = code.toInt(8).toInt(32) << f32::kMantissaBits;
  Expr value = max(bits, f32::toBits(0x1p-127F)).asF32();
  return select(isEqual(bits, f32::kInfinity), kNan, value);
}

static Expr decodeInCodebook(const Element &element, Expr code) {
  code = code.toInt(32);
  Exprs values = llvm::map_to_vector(element.getValueTable(), [&](float value) {
    return code.asF32().like(value);
  });
  return selectByBits(code, std::move(values));
}

Expr fpq::emitDecode(const Element &element, Expr code) {
  if (isa<FloatType>(code.getElementType()))
    return code.toF32();
  switch (element.getKind()) {
  case Element::Kind::Float:
    return decodeFloat(element, code);
  case Element::Kind::PowerOfTwo:
    return decodePowerOfTwo(code);
  case Element::Kind::Integer: {
    if (element.isUnsigned())
      return (code & llvm::maxUIntN(element.getBitWidth()))
          .toInt(32)
          .toSigned(code.getBuilder().getF32Type());
    int spare = code.getBitWidth() - element.getBitWidth();
    Expr integer = (code << spare).shiftRightSigned(spare);
    return integer.toSigned(code.getBuilder().getF32Type()) *
           element.getIntegerUnit();
  }
  case Element::Kind::Codebook:
    return decodeInCodebook(element, code);
  }
  llvm_unreachable("unknown element kind");
}

Expr fpq::emitNormalizeHadamard(Expr value, int64_t size, Type type) {
  value = value * getHadamardFactor(size);
  return select(isNan(value), value.like(f32::fromBits(f32::kQuietNan)), value)
      .to(type);
}
