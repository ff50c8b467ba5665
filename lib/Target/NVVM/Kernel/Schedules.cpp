//===- Schedules.cpp - The table of GPU schedules -------------------------===//
//
// `./run bench gpu --sweep` times every row, and every split of K.
//
//===----------------------------------------------------------------------===//

#include "Schedules.h"

#include "Instructions.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;

static constexpr int64_t kAny = std::numeric_limits<int64_t>::max();

// clang-format off
// up to M, pipeline,          rows, column warps, fragments, depth warps, stages
static constexpr Schedule kWarpSchedules[] = {
    {8,    Pipeline::Warps,       8, 4, 1, 2, 4},
    {16,   Pipeline::Warps,      16, 4, 1, 2, 4},
    {64,   Pipeline::Warps,      64, 8, 1, 1, 4},
    {kAny, Pipeline::Warps,     128, 8, 1, 1, 3},
    {0,    Pipeline::Warps,      64, 4, 2, 1, 4},
    {0,    Pipeline::Warps,      16, 2, 2, 4, 3},
    {0,    Pipeline::Warps,      32, 4, 2, 2, 3},
};
static constexpr Schedule kHopperHalfSchedules[] = {
    {8,    Pipeline::Warps,       8, 4, 1, 2, 4},
    {16,   Pipeline::Warps,      16, 4, 1, 2, 4},
    {64,   Pipeline::FedGroups,  64, 8, 1, 1, 4},
    {128,  Pipeline::FedGroups, 128, 8, 1, 1, 5},
    {kAny, Pipeline::FedGroups, 256, 8, 1, 1, 3},
    {0,    Pipeline::FedWarps,   16, 4, 1, 1, 8},
    {0,    Pipeline::FedGroups,  16, 8, 1, 1, 8},
    {0,    Pipeline::FedGroups,  32, 8, 1, 1, 6},
};
// Hopper's `mma.sync` only emulates FP8.
static constexpr Schedule kHopperByteSchedules[] = {
    {16,   Pipeline::FedGroups,  16, 4, 1, 1, 8},
    {64,   Pipeline::FedGroups,  64, 8, 1, 1, 4},
    {kAny, Pipeline::FedGroups, 128, 8, 1, 1, 6},
    {0,    Pipeline::FedGroups,  64, 4, 1, 1, 6},
};
static constexpr Schedule kScaledWarpSchedules[] = {
    {16,   Pipeline::FedWarps,   16, 4, 1, 1, 4},
    {64,   Pipeline::FedWarps,   64, 4, 2, 1, 4},
    {kAny, Pipeline::FedWarps,  128, 4, 2, 1, 3},
    {0,    Pipeline::FedWarps,  128, 8, 1, 1, 3},
};
static constexpr Schedule kTensorMemorySchedules[] = {
    {kAny, Pipeline::TensorMemory, 128, 4, 2, 1, 6},
};
// clang-format on

static ArrayRef<Schedule> getSchedules(const MatmulPlan &plan) {
  if (plan.layout.order == PackedLayout::Order::Swizzled)
    return kTensorMemorySchedules;
  if (plan.arithmetic == Arithmetic::BlockScaled)
    return kScaledWarpSchedules;
  if (plan.chip.capability != 90)
    return kWarpSchedules;
  if (plan.arithmetic == Arithmetic::Bytes)
    return kHopperByteSchedules;
  return kHopperHalfSchedules;
}

/// Up to so many rows, scaling a block's sums costs no more than scaling its
/// weights. Past that, short blocks of bf16 weights are scaled even if that
/// rounds them, unless the activations are scaled later in any case.
static constexpr int64_t kMaxRowsToScaleSums = 16;

Tiling::Tiling(const Schedule &schedule, const MatmulPlan &plan)
    : Schedule(schedule), plan(plan), weightScaling(plan.weightScaling),
      panels(getColumns() / plan.layout.columns),
      atoms(plan.layout.step * plan.getContainerBits() / 8 / kAtomBytes) {
  const PackedLayout &layout = plan.layout;
  const Scheme &weights = plan.weights;
  int64_t blocks = layout.getBlocksPerStep(weights);
  if (weightScaling == Scaling::Sums &&
      plan.weightOperand.getName() == "bf16" && rows > kMaxRowsToScaleSums &&
      blocks > 1 && plan.activationScaling != Scaling::Sums &&
      plan.activationScaling != Scaling::Result)
    weightScaling = Scaling::Operand;

  // FP8 sums keep few bits, so they never run past a step.
  int64_t intervals = plan.arithmetic == Arithmetic::Bytes ? 1 : 0;
  if (weightScaling == Scaling::Sums)
    intervals = blocks;
  if (plan.activationScaling == Scaling::Sums)
    intervals = std::max(intervals, getActivationBlocksPerStep());
  interval = intervals > 0 ? layout.step / intervals : 0;

  slotBytes = atoms * rows * kAtomBytes;
  auto addPart = [&](int64_t bytes, int64_t count) {
    return Part{std::exchange(slotBytes, slotBytes + bytes * count), bytes};
  };
  int64_t width = layout.order == PackedLayout::Order::Swizzled
                      ? plan.getContainerBits()
                      : weights.getElement().getBitWidth();
  bool stagesScales =
      weightScaling != Scaling::None && weightScaling != Scaling::Result;
  data = addPart(layout.columns * layout.step * width / 8, panels);
  scales = addPart(stagesScales ? layout.columns * blocks *
                                      weights.getScale()->getBitWidth() / 8
                                : 0,
                   panels);
  zeroPoints =
      addPart(weights.hasZeroPoints() ? layout.columns * blocks : 0, panels);
  activationScales =
      addPart(getActivationBlocksPerStep() *
                  (plan.activationScaling == Scaling::Sums ? rows * 4
                   : plan.activationScaling == Scaling::TensorCore
                       ? plan.getSwizzledLayout().columns
                       : 0),
              1);
  // The swizzle repeats every eight rows.
  slotBytes = llvm::alignTo(slotBytes, 8 * kAtomBytes);
  stages = std::min(stages, (plan.chip.sharedBytes - kBarrierBytes) /
                                (slotBytes * depthWarps));
}

int64_t Tiling::getBarrierOffset() const {
  return depthWarps *
         std::max(stages * slotBytes, rows * getTotalsStride() * 4);
}

int64_t Tiling::countResidentBlocks() const {
  bool fitsTwice =
      2 * getSharedBytes() < plan.chip.sharedBytes && getAccumulators() <= 32;
  return plan.chip.multiprocessors * (fitsTwice ? 2 : 1);
}

/// Past this the assembler spills. Short intervals also keep many scales in
/// registers, and sm_100a's `mma.sync` widens FP8 there.
static int64_t getMaxAccumulators(const Tiling &tiling) {
  const MatmulPlan &plan = tiling.plan;
  bool isShort = tiling.interval > 0 && tiling.interval < plan.layout.step;
  bool widens =
      plan.arithmetic == Arithmetic::Bytes && plan.chip.capability == 100;
  return isShort || widens ? 64 : 128;
}

std::vector<Tiling> Tiling::getAll(const MatmulPlan &plan) {
  std::vector<Tiling> tilings;
  Tiling *last = nullptr;
  tilings.reserve(getSchedules(plan).size());
  for (const Schedule &schedule : getSchedules(plan)) {
    Tiling tiling(schedule, plan);
    if (tiling.stages < 2 ||
        tiling.getAccumulators() > getMaxAccumulators(tiling))
      continue;
    tilings.push_back(tiling);
    last = tiling.maxRows > 0 ? &tilings.back() : last;
  }
  last->maxRows = kAny;
  return tilings;
}

SmallVector<ScheduleSummary> fpq::describeSchedules(const Scheme &weights,
                                                    const Scheme &activations,
                                                    const Chip &chip) {
  std::optional<MatmulPlan> plan =
      expectedToOptional(MatmulPlan::get(weights, activations, chip));
  if (!plan)
    return {};
  return llvm::map_to_vector<0>(Tiling::getAll(*plan), [&](const Tiling &t) {
    return ScheduleSummary{t.pipeline == Pipeline::TensorMemory ? "tcgen05"
                           : t.pipeline == Pipeline::FedGroups  ? "wgmma"
                                                                : "mma",
                           plan->arithmetic == Arithmetic::BlockScaled
                               ? plan->getKind().str()
                               : getPtxName(plan->weightOperand),
                           t.maxRows,
                           t.rows,
                           t.getColumns(),
                           plan->layout.step,
                           t.stages,
                           t.activationScales.offset - t.data.offset,
                           t.data.offset + t.activationScales.bytes};
  });
}
