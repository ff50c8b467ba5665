//===- KernelPlan.cpp - Chooses a kernel's parts --------------------------===//

#include "KernelPlan.h"

#include "fpq/Target/CPU/Engines.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

/// Long enough to hide the scales' cost, and the MX block.
static constexpr int64_t kMaxStep = 32;

bool cpu::liesWithinBlock(int64_t step, const Scheme &scheme) {
  return !scheme.getScale() || scheme.getRowBlockSize() % step == 0;
}

/// Returns a plan that multiplies elements as they are, and scales their sums.
static std::optional<KernelPlan> planScaledSums(
    const Scheme &weights, const Scheme &activations, int64_t lanes,
    Schedule schedule, std::unique_ptr<ElementDecoder> decoder,
    function_ref<std::unique_ptr<DotEngine>(int64_t step)> makeEngine) {
  if (!decoder || weights.hasZeroPoints() || activations.hasZeroPoints())
    return std::nullopt;
  for (int64_t step = kMaxStep;
       step >= std::max<int64_t>(decoder->groupLength, 8); step /= 2)
    if (liesWithinBlock(step, weights) && liesWithinBlock(step, activations))
      if (std::unique_ptr<DotEngine> engine = makeEngine(step))
        return KernelPlan{weights,
                          lanes,
                          schedule,
                          step,
                          std::move(decoder),
                          makeSumScaler(activations.getScale() != nullptr),
                          std::move(engine)};
  return std::nullopt;
}

static std::optional<KernelPlan> planBytes(const Scheme &weights,
                                           const Scheme &activations,
                                           const InstructionSet &isa) {
  auto weightValues = SmallIntegers::get(weights.getElement());
  auto activationValues = SmallIntegers::get(activations.getElement());
  if (!weightValues || !activationValues)
    return std::nullopt;
  std::optional<KernelPlan> plan = planScaledSums(
      weights, activations, isa.lanes, isa.byteSchedule,
      makeByteDecoder(weights.getElement(), isa), [&](int64_t step) {
        return makeByteEngine(isa, *weightValues, *activationValues, step);
      });
  if (plan) {
    plan->activationUnit = activationValues->unit;
    plan->weightUnit = weightValues->unit;
  }
  return plan;
}

static std::optional<KernelPlan> planHalves(const Scheme &weights,
                                            const Scheme &activations,
                                            const InstructionSet &isa) {
  return planScaledSums(weights, activations, isa.lanes, isa.halfSchedule,
                        makeHalfDecoder(weights.getElement(), isa),
                        [&](int64_t) {
                          return makeHalfEngine(isa, weights.getElement(),
                                                activations.getElement());
                        });
}

static std::optional<KernelPlan>
planFloats(const Scheme &weights, const Scheme &, const InstructionSet &isa) {
  auto decoder = makeFloatDecoder(weights.getElement(), isa);
  for (int64_t step = kMaxStep; step > 0; step -= decoder->groupLength)
    if (liesWithinBlock(step, weights))
      return KernelPlan{weights,
                        isa.lanes,
                        isa.floatSchedule,
                        step,
                        std::move(decoder),
                        makeWeightScaler(),
                        makeFloatEngine()};
  return std::nullopt;
}

std::optional<KernelPlan> KernelPlan::get(const Scheme &weights,
                                          const Scheme &activations,
                                          const InstructionSet &isa) {
  for (auto *makePlan : {planBytes, planHalves, planFloats})
    if (std::optional<KernelPlan> plan =
            makePlan(weights.withoutNesting(), activations, isa))
      return plan;
  return std::nullopt;
}

std::optional<KernelPlan> KernelPlan::get(ProductOpInterface op,
                                          const InstructionSet &isa) {
  if (!mlir::isa<QuantizedTensorType>(op.getRhs().getType()))
    return std::nullopt;
  return get(getSchemeOf(op.getRhs()), getSchemeOf(op.getLhs()), isa);
}

StringRef fpq::getEngineName(const Scheme &weights, const Scheme &activations,
                             const Processor &processor) {
  std::optional<KernelPlan> plan =
      KernelPlan::get(weights, activations, InstructionSet::get(processor));
  return plan ? plan->engine->name : "";
}
