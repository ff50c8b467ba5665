//===- KernelPlan.cpp - The parts for one matmul --------------------------===//

#include "KernelPlan.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

/// Long enough to hide the scales' cost, and the MX block.
static constexpr int64_t kMaxStep = 32;

const Scheme *cpu::getScheme(Value value) {
  auto type = dyn_cast<QuantizedTensorType>(value.getType());
  return type ? &type.getScheme() : nullptr;
}

static bool liesWithinBlock(int64_t step, const Scheme &scheme) {
  return !scheme.getScale() || scheme.getRowBlockSize() % step == 0;
}

static std::optional<KernelPlan> planBytes(const Scheme &weights,
                                           const Scheme &activations,
                                           const InstructionSet &isa) {
  auto weightValues = SmallIntegers::get(weights.getElement());
  auto activationValues = SmallIntegers::get(activations.getElement());
  auto decoder = makeByteDecoder(weights.getElement(), isa);
  if (!weightValues || !activationValues || !decoder)
    return std::nullopt;
  for (int64_t step = kMaxStep; step >= decoder->groupLength; step /= 2) {
    if (!liesWithinBlock(step, weights) || !liesWithinBlock(step, activations))
      continue;
    if (auto engine =
            makeByteEngine(isa, *weightValues, *activationValues, step))
      return KernelPlan{weights,
                        isa.lanes,
                        isa.byteSchedule,
                        step,
                        std::move(decoder),
                        makeSumScaler(),
                        std::move(engine),
                        activationValues->unit,
                        weightValues->unit};
  }
  return std::nullopt;
}

static std::optional<KernelPlan> planFloats(const Scheme &weights,
                                            const InstructionSet &isa) {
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
                                          const Scheme *activations,
                                          const InstructionSet &isa) {
  if (activations)
    if (std::optional<KernelPlan> plan = planBytes(weights, *activations, isa))
      return plan;
  return planFloats(weights, isa);
}

std::optional<KernelPlan> KernelPlan::get(MatmulOp op,
                                          const InstructionSet &isa) {
  const Scheme *weights = getScheme(op.getRhs());
  return weights ? get(*weights, getScheme(op.getLhs()), isa) : std::nullopt;
}
