//===- Scales.cpp - Choosing and applying scales, as IR -------------------===//

#include "fpq/Builder/Codec.h"
#include "fpq/Format/Codec.h"

using namespace mlir;
using namespace mlir::fpq;

static Expr chooseExponent(ExponentRule rule, Expr amax) {
  Expr bits = (amax * rule.factor).asInt(32);
  Expr exponent = (bits + rule.carry) >> f32::kMantissaBits;
  Expr code = max(exponent, std::max(rule.offset, 0)) - rule.offset;
  return select(bits <= f32::toBits(0x1p-127F), 0, min(code, 0xFE));
}

static Expr chooseFloatScale(const Scheme &scheme, ScaleRule rule, Expr amax,
                             Expr global, Expr candidate) {
  const Element &scale = *scheme.getScale();
  bool isNarrow = scale.getBitWidth() == 8;
  if (rule == ScaleRule::MSE && isNarrow)
    return candidate + 1;
  if (rule == ScaleRule::MSE)
    amax = amax *
           (candidate.to(amax.getBuilder().getF64Type()) * kSearchFactorStep +
            kFirstSearchFactor)
               .toF32();

  float top = scheme.getElement().getMax();
  Expr ideal =
      scheme.hasGlobalDivisor() ? amax / top * global : amax / (global * top);
  if (rule == ScaleRule::FourOverSix)
    ideal = select(isEqual(candidate, 1), ideal * 1.5, ideal);
  float least = scale.getFloatFormat().getLeastValue();
  if (isNarrow && scheme.hasGlobalDivisor())
    ideal = select(ideal <= least / 2, std::ldexp(1.0, -scale.getPrecision()),
                   ideal);
  else if (isNarrow)
    ideal = select(isEqual(ideal, 0), 1, max(ideal, least));
  // Processors differ in the sign of the NaN that a given global may cause.
  return select(isNan(ideal), scale.getNanCode(),
                emitEncode(scale, min(ideal, scale.getMax())));
}

Expr fpq::emitChooseScale(const Scheme &scheme, ScaleRule rule, Expr amaxBits,
                          Expr global, Expr candidate) {
  const Element &scale = *scheme.getScale();
  Expr amax = amaxBits.asF32();
  if (!global)
    global = amax.like(1);
  Expr code;
  if (scale.getKind() == Element::Kind::PowerOfTwo) {
    code = chooseExponent(ExponentRule::get(rule, scheme.getElement()),
                          scheme.hasGlobalDivisor() ? amax * global
                                                    : amax / global);
    if (rule == ScaleRule::MSE)
      code = min(max(code + candidate, 1) - 1, 0xFE);
  } else {
    code = chooseFloatScale(scheme, rule, amax, global, candidate);
  }
  return select(amaxBits < f32::kInfinity, code, scale.getNanCode());
}

Expr fpq::emitChooseGlobalScale(const Scheme &scheme, ScaleRule rule,
                                Expr amaxBits) {
  float range = getGlobalRange(scheme, rule);
  Expr global = scheme.hasGlobalDivisor() ? range / amaxBits.asF32()
                                          : amaxBits.asF32() / range;
  return select(isEqual(global, 0) | isEqual(global.asInt(32), f32::kInfinity),
                1, global);
}

Expr fpq::emitDecodeScale(const Scheme &scheme, Expr code, Expr global) {
  Expr scale = emitDecode(*scheme.getScale(), code);
  return global ? scheme.applyGlobal(scale, global) : scale;
}

std::pair<Expr, Expr> fpq::emitAvoidSubnormalScale(const Scheme &scheme,
                                                   Expr value, Expr scale,
                                                   double factor) {
  // A codebook clamps its scale, and a global scale would round differently.
  if (!scheme.getScale() || scheme.hasGlobalScale() ||
      scheme.getScale()->getKind() != Element::Kind::PowerOfTwo ||
      scheme.getElement().getKind() == Element::Kind::Codebook)
    return {value, scale};
  Expr isLeast = isEqual(scale.asInt(32), f32::toBits(0x1p-127F));
  return {select(isLeast, value * factor, value),
          select(isLeast, 0x1p-126, scale)};
}

Expr fpq::emitDivideByScale(const Scheme &scheme, Expr value, Expr scale,
                            Expr inShortBlock) {
  if (scheme.getElement().getKind() == Element::Kind::Codebook) {
    scale = select(emitMagnitudeBits(scale) < f32::toBits(kMinCodebookScale),
                   kMinCodebookScale, scale);
    Expr product = value * (1 / scale);
    return inShortBlock ? select(inShortBlock, value / scale, product)
                        : product;
  }
  Expr quotient = value / select(isEqual(scale, 0), 1, scale);
  // Processors differ in the sign that they give such a NaN.
  if (scheme.getElement().getKind() == Element::Kind::Float)
    return select(isNan(scale), std::numeric_limits<double>::quiet_NaN(),
                  quotient);
  return quotient;
}
