//===- Tiling.cpp - A thread block's tile and its memory ------------------===//

#include "Parts.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;

/// Up to so many rows, scaling a block's sums costs no more than scaling its
/// weights. Past that, short blocks of bf16 weights are scaled even if that
/// rounds them, unless the activations are scaled later in any case.
static constexpr int64_t kMaxRowsToScaleSums = 16;

/// Up to so many rows, decoding takes longer than multiplying.
static constexpr int64_t kMaxRowsForTable = 16;

Tiling::Tiling(const TileShape &shape, const LoopTraits &loop,
               const MmaConfig &mma)
    : TileShape(shape), LoopTraits(loop), mma(mma),
      weightScaling(mma.weightScaling),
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

  // In registers FP8 sums keep few bits, so they never run past a step.
  int64_t intervals =
      mma.arithmetic == Arithmetic::FP8 && !usesTensorMemory ? 1 : 0;
  if (weightScaling == Scaling::Sums)
    intervals = blocks;
  if (mma.activationScaling == Scaling::Sums)
    intervals = std::max(intervals, getActivationBlocksPerStep());
  interval = intervals > 0 ? layout.step / intervals : 0;

  slotBytes = atoms * getSlotRows() * kAtomBytes;
  auto addPart = [&](int64_t bytes, int64_t count) {
    return Part{std::exchange(slotBytes, slotBytes + bytes * count), bytes};
  };
  int64_t width = layout.order == PackedLayout::Order::Swizzled
                      ? mma.getContainerBits()
                      : weights.getElement().getBitWidth();
  bool stagesScales =
      weightScaling != Scaling::None && weightScaling != Scaling::Result;
  data = addPart(layout.columns * layout.step * width / 8, panels);
  Parts<PartLayout> parts = getPartLayouts(weights, /*rank=*/2, layout);
  scales = addPart(
      stagesScales ? layout.columns * blocks * parts.scales.bitWidth / 8 : 0,
      panels);
  offsets = addPart(weights.hasOffsets() ? scales.bytes : 0, panels);
  superScales = addPart(weights.getSuperBlockSize()
                            ? layout.columns * parts.superScales.bitWidth / 8
                            : 0,
                        panels);
  superOffsets = addPart(weights.hasOffsets() ? superScales.bytes : 0, panels);
  zeroPoints =
      addPart(weights.hasZeroPoints() ? layout.columns * blocks : 0, panels);
  activationScales =
      addPart(getActivationBlocksPerStep() *
                  (mma.activationScaling == Scaling::Sums ? rows * 4
                   : mma.activationScaling == Scaling::TensorCore
                       ? std::max(rows, mma.getSwizzledLayout().columns)
                       : 0),
              1);
  // The swizzle repeats every eight rows.
  slotBytes = llvm::alignTo(slotBytes, 8 * kAtomBytes);

  const Element &element = weights.getElement();
  usesPairTable = mma.arithmetic == Arithmetic::Float16 &&
                  rows <= kMaxRowsForTable && element.getBitWidth() == 4 &&
                  element.getKind() != Element::Kind::Integer;
  while (stages > 1 && getSharedBytes() > mma.chip.sharedBytes)
    --stages;
}

int64_t Tiling::getTableOffset() const {
  return std::max(countSlots() * slotBytes,
                  getStagingOffset() + depthWarps * getStagedSetBytes());
}

int64_t Tiling::getBarrierOffset() const {
  return getTableOffset() + (usesPairTable ? kPairTableBytes : 0);
}

int64_t Tiling::countResidentBlocks() const {
  // The driver keeps this much for each block, and has left it out only once.
  constexpr int64_t kReservedBytes = 1024;
  bool fitsTwice =
      2 * getSharedBytes() + kReservedBytes <= mma.chip.sharedBytes &&
      getAccumulators() <= 32 && !isPersistent;
  return fitsTwice ? 2 : 1;
}

bool Tiling::fits() const {
  if (stages < 2)
    return false;
  if (usesTensorMemory && interval == 0)
    return true;
  // A step's scales stay in registers, as f32 for each of a thread's columns.
  // Blackwell's assembler has no room for so many beside a codebook's decoding.
  const Scheme &weights = mma.weights;
  int64_t scaleCount =
      weightScaling == Scaling::Sums
          ? 2 * fragments * mma.layout.getBlocksPerStep(weights)
          : 0;
  bool isCodebook = weights.getElement().getKind() == Element::Kind::Codebook;
  if (mma.chip.has(Chip::Tcgen05) && fragments > 1 &&
      scaleCount > (isCodebook ? 8 : 16))
    return false;
  // With more accumulators the assembler spills. Short intervals also keep many
  // scales in registers.
  bool isShort = interval > 0 && interval < mma.layout.step;
  return getAccumulators() <= (isShort ? 64 : 128);
}
