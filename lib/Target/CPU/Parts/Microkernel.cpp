//===- Microkernel.cpp - The parts for two schemes ------------------------===//

#include "Microkernel.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

/// Long enough to hide the scales' cost, and the MX block.
static constexpr int64_t kMaxStep = 32;
/// Where each row has one scale, integer sums need not end so often.
static constexpr int64_t kMaxRowStep = 128;

bool cpu::liesWithinBlock(int64_t step, const Scheme &scheme) {
  return !scheme.getScale() || scheme.getRowBlockSize() % step == 0;
}

/// Returns a microkernel that multiplies elements as they are, and scales their
/// sums.
static std::optional<Microkernel> composeScaledSums(
    const Scheme &weights, const Scheme &activations, int64_t lanes,
    Blocking blocking, std::unique_ptr<ElementDecoder> decoder,
    function_ref<std::unique_ptr<DotEngine>(int64_t step)> makeEngine,
    int64_t maxStep = kMaxStep) {
  if (!decoder || weights.hasZeroPoints() || activations.hasZeroPoints())
    return std::nullopt;
  for (int64_t step = maxStep;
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

/// Multiplies bytes, or if `inWords`, 16-bit integers.
static std::optional<Microkernel>
composeIntegers(const Scheme &weights, const Scheme &activations,
                const InstructionSet &isa, bool inWords,
                function_ref<bool(int)> weightsAreWithin) {
  const Element &element = weights.getElement();
  auto weightValues = SmallIntegers::get(element);
  auto activationValues = SmallIntegers::get(activations.getElement());
  if (!weightValues || !activationValues)
    return std::nullopt;
  auto scalesRows = [](const Scheme &scheme) {
    return !scheme.getScale() || scheme.getRowBlockSize() == Scheme::kWholeDim;
  };
  int64_t maxStep = element.getBitWidth() == 8 && scalesRows(weights) &&
                            scalesRows(activations)
                        ? kMaxRowStep
                        : kMaxStep;
  auto compose =
      [&](function_ref<std::unique_ptr<DotEngine>(int64_t)> makeEngine) {
        // Words take twice the room in L1.
        Blocking blocking = isa.int8Blocking;
        blocking.stagedDepth /= inWords ? 2 : 1;
        return composeScaledSums(
            weights, activations, isa.lanes, blocking,
            inWords ? makeWordDecoder(element)
                    : makeByteDecoder(element, *weightValues, isa),
            makeEngine, maxStep);
      };
  std::optional<Microkernel> micro = compose([&](int64_t step) {
    return inWords
               ? makeWordEngine(isa, *activationValues)
               : makeByteEngine(isa, *weightValues, *activationValues, step);
  });
  // Quantizers for x86 leave bytes this room, since its pairs of products
  // saturate.
  constexpr int kReducedRange = 64;
  if (!micro && !inWords && element.getKind() == Element::Kind::Integer &&
      element.getBitWidth() == 8 && weightsAreWithin &&
      weightsAreWithin(kReducedRange)) {
    weightValues->values = {-kReducedRange, kReducedRange};
    micro = compose([&](int64_t) {
      return makeWideningByteEngine(isa, *weightValues, *activationValues);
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

static std::optional<Microkernel> composeF32(const Scheme &weights,
                                             const InstructionSet &isa) {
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

std::optional<Microkernel>
Microkernel::get(StringRef engine, const Scheme &weights,
                 const Scheme &activations, const InstructionSet &isa,
                 function_ref<bool(int)> weightsAreWithin) {
  Scheme plain = weights.withoutNesting();
  std::optional<Microkernel> micro =
      engine.starts_with("int")
          ? composeIntegers(plain, activations, isa, engine == "int16",
                            weightsAreWithin)
      : engine == "bf16" ? composeBF16(plain, activations, isa)
                         : composeF32(plain, isa);
  if (micro)
    micro->lookahead = isa.lookahead;
  return micro;
}
