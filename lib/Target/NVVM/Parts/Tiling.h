//===- Tiling.h - A thread block's tile and its memory ----------*- C++ -*-===//

#ifndef FPQ_LIB_TARGET_NVVM_PARTS_TILING_H
#define FPQ_LIB_TARGET_NVVM_PARTS_TILING_H

#include "DeviceKernel.h"
#include "MmaConfig.h"

namespace mlir::fpq::nvvm {

struct TileShape {
  /// The rows of a thread block's tile.
  int64_t rows;
  /// So many warps share its columns, each with `fragments` runs of 16.
  int64_t columnWarps, fragments;
  /// So many sets of those warps alternate along K.
  int64_t depthWarps;
  /// The most stages of the pipeline. There are fewer if memory is short.
  int64_t stages;

  int64_t getColumns() const { return columnWarps * fragments * 16; }
  int64_t getConsumerThreads() const {
    return columnWarps * depthWarps * kLanes;
  }
};

/// A tile of one configuration. A *slot* of shared memory holds one step of it:
/// the activations, then each of the parts below, panel after panel.
struct Tiling : TileShape {
  Tiling(const TileShape &shape, const MmaConfig &mma);
  /// Returns whether the chip has the registers and the memory for it.
  bool fits() const;

  struct Part {
    int64_t offset, bytes;
  };

  const MmaConfig &mma;
  Scaling weightScaling;
  /// How much of K is summed before the sums are scaled, or 0 for all.
  int64_t interval;
  /// The panels of weights, and the atoms in a row of activations.
  int64_t panels, atoms;
  Part data, scales, zeroPoints, activationScales;
  int64_t slotBytes;

  int64_t getActivationBlocksPerStep() const {
    return mma.layout.getBlocksPerStep(mma.activations);
  }
  /// Block scales come in fixed tiles, so a tile's rows must then lie in one.
  int64_t getRowAlignment() const {
    return mma.arithmetic == Arithmetic::BlockScaled ? rows : 1;
  }
  /// Returns the f32 registers that each thread sums in.
  int64_t getAccumulators() const {
    return rows / 2 * fragments * (interval > 0 ? 2 : 1);
  }
  /// The totals pass through shared memory in rows of this many f32. The spare
  /// ones keep a warp's stores in different banks.
  int64_t getTotalsStride() const { return getColumns() + 4; }
  int64_t getBarrierOffset() const;
  int64_t getSharedBytes() const { return getBarrierOffset() + kBarrierBytes; }
  /// Returns how many blocks the chip runs at once.
  int64_t countResidentBlocks() const;

private:
  static constexpr int64_t kBarrierBytes = 256;
};

} // namespace mlir::fpq::nvvm

#endif // FPQ_LIB_TARGET_NVVM_PARTS_TILING_H
