//===- Tiling.cpp - A thread block's tile and its memory ------------------===//

#include "Tiling.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;

/// Up to so many rows, scaling a block's sums costs no more than scaling its
/// weights. Past that, short blocks of bf16 weights are scaled even if that
/// rounds them, unless the activations are scaled later in any case.
static constexpr int64_t kMaxRowsToScaleSums = 16;

Tiling::Tiling(const TileShape &shape, const MmaConfig &mma)
    : TileShape(shape), mma(mma), weightScaling(mma.weightScaling),
      panels(getColumns() / mma.layout.columns),
      atoms(mma.layout.step * mma.getContainerBits() / 8 / kAtomBytes) {
  const PackedLayout &layout = mma.layout;
  const Scheme &weights = mma.weights;
  int64_t blocks = layout.getBlocksPerStep(weights);
  if (weightScaling == Scaling::Sums && mma.weightOperand.getName() == "bf16" &&
      rows > kMaxRowsToScaleSums && blocks > 1 &&
      mma.activationScaling != Scaling::Sums &&
      mma.activationScaling != Scaling::Result)
    weightScaling = Scaling::Operand;

  // FP8 sums keep few bits, so they never run past a step.
  int64_t intervals = mma.arithmetic == Arithmetic::FP8 ? 1 : 0;
  if (weightScaling == Scaling::Sums)
    intervals = blocks;
  if (mma.activationScaling == Scaling::Sums)
    intervals = std::max(intervals, getActivationBlocksPerStep());
  interval = intervals > 0 ? layout.step / intervals : 0;

  slotBytes = atoms * rows * kAtomBytes;
  auto addPart = [&](int64_t bytes, int64_t count) {
    return Part{std::exchange(slotBytes, slotBytes + bytes * count), bytes};
  };
  int64_t width = layout.order == PackedLayout::Order::Swizzled
                      ? mma.getContainerBits()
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
                  (mma.activationScaling == Scaling::Sums ? rows * 4
                   : mma.activationScaling == Scaling::TensorCore
                       ? mma.getSwizzledLayout().columns
                       : 0),
              1);
  // The swizzle repeats every eight rows.
  slotBytes = llvm::alignTo(slotBytes, 8 * kAtomBytes);
  stages = std::min(stages, (mma.chip.sharedBytes - kBarrierBytes) /
                                (slotBytes * depthWarps));
}

int64_t Tiling::getBarrierOffset() const {
  return depthWarps *
         std::max(stages * slotBytes, rows * getTotalsStride() * 4);
}

int64_t Tiling::countResidentBlocks() const {
  bool fitsTwice =
      2 * getSharedBytes() < mma.chip.sharedBytes && getAccumulators() <= 32;
  return mma.chip.multiprocessors * (fitsTwice ? 2 : 1);
}

bool Tiling::fits() const {
  // With more accumulators the assembler spills. Short intervals also keep many
  // scales in registers.
  bool isShort = interval > 0 && interval < mma.layout.step;
  bool widens =
      mma.arithmetic == Arithmetic::FP8 && mma.chip.has(Chip::WidensFP8);
  return stages >= 2 && getAccumulators() <= (isShort || widens ? 64 : 128);
}
