//===- ScaleSearch.cpp - The scale of least error, in vectors -------------===//

#include "ScaleSearch.h"

#include "fpq/Builder/Codec.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

/// Returns the largest candidate that can win. Up to 6 s, every E2M1 value
/// under the scale 2 s is also one under s. So once s covers a block, 2 s is no
/// better, and the smaller wins a tie.
static Expr getLargestCandidate(const Scheme &scheme, ScaleRule rule,
                                Expr amaxBits, Expr global) {
  Expr last = amaxBits.like(countCandidates(scheme, rule) - 1);
  const Element &scale = *scheme.getScale();
  if (rule != ScaleRule::MSE || scheme.getElement() != Element::get("e2m1") ||
      scale.getKind() != Element::Kind::Float || scale.getBitWidth() != 8)
    return last;
  int binade = 1 << scale.getFloatFormat().mantissaBits;
  // The nearest scale may fall short, and a subnormal one has no exact double
  // a binade further on. A candidate is its code less 1.
  Expr covering = max(
      emitChooseScale(scheme, ScaleRule::Floor, amaxBits, global) + 1, binade);
  return select(isEqual(amaxBits, 0), 0, min(covering + (binade - 2), last));
}

static Expr sumErrors(const Scheme &scheme, const BlockLanes &blocks,
                      Expr scale) {
  ImplicitLocOpBuilder &builder = scale.getBuilder();
  const Element &element = scheme.getElement();
  Type f64 = builder.getF64Type();
  int64_t lanes = scale.getLanes(), block = scheme.getRowBlockSize();
  return emitLoop(
      0, Expr::getIndex(builder, block), 1, scale.to(f64).like(0),
      [&](Expr index, const Exprs &sum) {
        Expr value = (blocks.elements + index * (lanes * 4))
                         .load(builder.getF32Type(), lanes);
        Expr units =
            emitDivideByScale(scheme, value, scale, blocks.lengths < block);
        Expr rounded = emitDecode(element, emitEncode(element, units)) * scale;
        Expr difference = value.to(f64) - rounded.to(f64);
        return Exprs{select(index.toInt(32) < blocks.lengths,
                            sum[0] + difference * difference, sum[0])};
      })[0];
}

Expr cpu::searchScales(const Scheme &scheme, ScaleRule rule,
                       const BlockLanes &blocks, Expr global) {
  Type f64 = blocks.amaxBits.getBuilder().getF64Type();
  Expr amax = blocks.amaxBits.asF32();
  // Under an extreme global scale the products round, and nothing is ruled out.
  Expr factor = global ? global.splat(amax.getLanes()) : amax.like(1);
  Expr canPrune = (0x1p-100 <= factor) & (factor <= 0x1p100);
  Expr first = select(
      canPrune, getLargestCandidate(scheme, rule, blocks.amaxBits, global),
      countCandidates(scheme, rule) - 1);

  // How many candidates each lane has left, its best code, and that one's
  // error.
  Exprs state = {first + 1, first.like(0),
                 amax.to(f64).like(std::numeric_limits<double>::infinity())};
  auto hasCandidates = [](const Exprs &state) {
    return 0 < state[0].getMaxLane();
  };
  return emitWhile(state, hasCandidates, [&](const Exprs &state) {
    Expr candidate = max(state[0], 1) - 1;
    Expr code =
        emitChooseScale(scheme, rule, blocks.amaxBits, global, candidate);
    Expr scale = emitDecodeScale(scheme, code, global);
    Expr error = sumErrors(scheme, blocks, scale);
    // An ascending search keeps its first candidate if that has no error to
    // compare, as in a block that holds a NaN.
    Expr wins = (0 < state[0]) &
                ((error <= state[2]) | (isEqual(candidate, 0) & isNan(error)));
    Expr least = select(wins, error, state[2]);
    // Smaller scales clip the largest element by more still.
    Expr clipped =
        amax.to(f64) - (scale * scheme.getElement().getMax()).to(f64);
    Expr isDone = canPrune & (0 < clipped) & (least < clipped * clipped);
    return Exprs{select(isDone, 0, candidate), select(wins, code, state[1]),
                 least};
  })[1];
}
