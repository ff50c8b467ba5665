//===- Microkernel.cpp - The parts for two schemes ------------------------===//

#include "Microkernel.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

/// Long enough to hide the scales' cost, and the MX block.
static constexpr int64_t kMaxStep = 32;

bool cpu::liesWithinBlock(int64_t step, const Scheme &scheme) {
  return !scheme.getScale() || scheme.getRowBlockSize() % step == 0;
}

/// Returns a microkernel that multiplies elements as they are, and scales their
/// sums.
static std::optional<Microkernel> composeScaledSums(
    const Scheme &weights, const Scheme &activations, int64_t lanes,
    Blocking blocking, std::unique_ptr<ElementDecoder> decoder,
    function_ref<std::unique_ptr<DotEngine>(int64_t step)> makeEngine) {
  if (!decoder || weights.hasZeroPoints() || activations.hasZeroPoints())
    return std::nullopt;
  for (int64_t step = kMaxStep;
       step >= std::max<int64_t>(decoder->groupLength, 8); step /= 2)
    if (liesWithinBlock(step, weights) && liesWithinBlock(step, activations))
      if (std::unique_ptr<DotEngine> engine = makeEngine(step))
        return Microkernel{weights,
                           lanes,
                           blocking,
                           step,
                           std::move(decoder),
                           makeSumScaler(activations.getScale() != nullptr),
                           std::move(engine)};
  return std::nullopt;
}

static std::optional<Microkernel> composeInt8(const Scheme &weights,
                                              const Scheme &activations,
                                              const InstructionSet &isa) {
  auto weightValues = SmallIntegers::get(weights.getElement());
  auto activationValues = SmallIntegers::get(activations.getElement());
  if (!weightValues || !activationValues)
    return std::nullopt;
  std::optional<Microkernel> micro = composeScaledSums(
      weights, activations, isa.lanes, isa.int8Blocking,
      makeByteDecoder(weights.getElement(), isa), [&](int64_t step) {
        return makeByteEngine(isa, *weightValues, *activationValues, step);
      });
  if (!micro) {
    // Words take twice the room in L1.
    Blocking blocking = isa.int8Blocking;
    blocking.stagedDepth /= 2;
    micro =
        composeScaledSums(weights, activations, isa.lanes, blocking,
                          makeWordDecoder(weights.getElement()), [&](int64_t) {
                            return makeWordEngine(isa, *activationValues);
                          });
  }
  if (micro) {
    micro->activationUnit = activationValues->unit;
    micro->weightUnit = weightValues->unit;
  }
  return micro;
}

static std::optional<Microkernel> composeBF16(const Scheme &weights,
                                              const Scheme &activations,
                                              const InstructionSet &isa) {
  return composeScaledSums(weights, activations, isa.lanes, isa.bf16Blocking,
                           makeBF16Decoder(weights.getElement(), isa),
                           [&](int64_t) {
                             return makeBF16Engine(isa, weights.getElement(),
                                                   activations.getElement());
                           });
}

static std::optional<Microkernel>
composeF32(const Scheme &weights, const Scheme &, const InstructionSet &isa) {
  auto decoder = makeFloatDecoder(weights.getElement(), isa);
  for (int64_t step = kMaxStep; step > 0; step -= decoder->groupLength)
    if (liesWithinBlock(step, weights))
      return Microkernel{weights,
                         isa.lanes,
                         isa.f32Blocking,
                         step,
                         std::move(decoder),
                         makeWeightScaler(),
                         makeFloatEngine()};
  return std::nullopt;
}

std::optional<Microkernel> Microkernel::get(StringRef engine,
                                            const Scheme &weights,
                                            const Scheme &activations,
                                            const InstructionSet &isa) {
  auto *compose = engine == "int8"   ? composeInt8
                  : engine == "bf16" ? composeBF16
                                     : composeF32;
  std::optional<Microkernel> micro =
      compose(weights.withoutNesting(), activations, isa);
  if (micro)
    micro->lookahead = isa.lookahead;
  return micro;
}
