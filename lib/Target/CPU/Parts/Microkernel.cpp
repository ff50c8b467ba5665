//===- Microkernel.cpp - The parts for two schemes ------------------------===//

#include "Microkernel.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

/// Long enough to hide the scales' cost, and the MX block.
static constexpr int64_t kMaxStep = 32;
/// Integer sums are exact, so they can run on through longer blocks. This many
/// products of bytes stay below 2^22, so they also convert to f32 exactly.
static constexpr int64_t kMaxIntegerStep = 128;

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
  if (!decoder || activations.hasShifts())
    return std::nullopt;
  for (int64_t step = maxStep;
       step >= std::max<int64_t>(decoder->groupLength, 8); step /= 2)
    if (liesWithinBlock(step, weights) && liesWithinBlock(step, activations))
      if (std::unique_ptr<DotEngine> engine = makeEngine(step))
        return Microkernel{
            weights,
            lanes,
            blocking,
            step,
            std::move(decoder),
            makeSumScaler(weights, activations.getScale() != nullptr),
            std::move(engine)};
  return std::nullopt;
}

/// Returns whether each weight is an element times a power of two.
static bool hasPowerOfTwoScales(const Scheme &weights) {
  return weights.getLevels().size() == 1 && !weights.hasShifts() &&
         weights.getScale()->getKind() == Element::Kind::PowerOfTwo;
}

/// An integer sum takes one multiplication for each side's scale, and those
/// compete with the dot products. This avoids some of them where it can.
static void saveMultiplications(Microkernel &micro, const Scheme &activations,
                                const InstructionSet &isa) {
  // Without a dot product instruction, the adders are as busy as the
  // multipliers.
  if (!activations.getScale() || isa.dotBytes.empty())
    return;
  // A block of a whole row has the size 0, so it shares a whole staged run.
  int64_t steps =
      std::gcd(activations.getRowBlockSize(), micro.blocking.stagedDepth) /
      micro.step;
  if (hasPowerOfTwoScales(micro.weights)) {
    micro.scaler = makePowerOfTwoScaler(micro.weights);
  } else if (steps > 1 && isa.hasSpareRegisters) {
    micro.stepsPerRowScale = steps;
    micro.scaler = makeSumScaler(micro.weights, /*rowsHaveScales=*/false);
  }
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
  // Two's complement has one more negative number. With the weights negated,
  // the product of two least values is negative too, and 16-bit sums of twice
  // as many fit.
  if (!inWords && isa.dotBytes.empty() &&
      element.getKind() == Element::Kind::Integer && !element.isUnsigned() &&
      element.getBitWidth() < 8)
    weightValues = weightValues->negate();
  // Words take twice the room in L1.
  Blocking blocking = isa.int8Blocking;
  blocking.stagedDepth /= inWords ? 2 : 1;
  auto compose = [&] {
    return composeScaledSums(
        weights, activations, isa.lanes, blocking,
        (inWords ? makeWordDecoder : makeByteDecoder)(element, *weightValues,
                                                      isa),
        [&](int64_t step) {
          return inWords ? makeWordEngine(isa, *activationValues)
                         : makeByteEngine(isa, *weightValues, *activationValues,
                                          step);
        },
        kMaxIntegerStep);
  };
  std::optional<Microkernel> micro = compose();
  // Quantizers for x86 leave bytes this room, since its pairs of products
  // saturate.
  constexpr int kReducedRange = 64;
  if (!micro && !inWords && element.getName() == "i8" && weightsAreWithin &&
      weightsAreWithin(kReducedRange)) {
    weightValues->values = {-kReducedRange, kReducedRange};
    micro = compose();
  }
  if (!micro)
    return std::nullopt;
  micro->activationUnit = activationValues->unit;
  micro->weightUnit = weightValues->unit;
  saveMultiplications(*micro, activations, isa);
  return micro;
}

static std::optional<Microkernel> composeBF16(const Scheme &weights,
                                              const Scheme &activations,
                                              const InstructionSet &isa) {
  // Only exact sums can be corrected for a zero point or an offset.
  if (weights.hasShifts())
    return std::nullopt;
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
                         makeWeightScaler(weights),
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
  if (micro) {
    micro->lookahead = isa.lookahead;
    micro->stagesInFirstTile = isa.hasSpareRegisters;
    // A tile of floats needs pins only if it also decodes the weights.
    if (micro->scalesSums() || micro->stagesInFirstTile)
      micro->pinConstraint = isa.pinConstraint;
  }
  return micro;
}
