//===- Tiling.h - A thread block's tile and its memory ----------*- C++ -*-===//

#ifndef FPQ_LIB_TARGET_NVVM_PARTS_TILING_H
#define FPQ_LIB_TARGET_NVVM_PARTS_TILING_H

#include "DeviceKernel.h"
#include "MmaConfig.h"

namespace mlir::fpq::nvvm {

/// An instruction reads this much of each row of an operand.
constexpr int64_t kInstructionBytes = 32;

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

/// What the two blocks of a cluster share. Their tiles have the same rows.
enum class Pairing : uint8_t {
  None,
  /// Each loads half of the activations into both.
  Multicast,
  /// Each holds half of them, and one instruction multiplies for both.
  Product,
};

/// What a main loop asks of its tile's memory.
struct LoopTraits {
  /// A block takes tile after tile, and loads the next while it stores one.
  bool isPersistent = false;
  bool usesTensorMemory = false;
  Pairing pairing = Pairing::None;

  int64_t getClusterSize() const { return pairing == Pairing::None ? 1 : 2; }
};

/// A tile of one configuration. A *slot* of shared memory holds one step of it:
/// the activations, then each of the parts below, panel after panel.
struct Tiling : TileShape, LoopTraits {
  Tiling(const TileShape &shape, const LoopTraits &loop, const MmaConfig &mma);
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
  Part data, scales, zeroPoints, offsets, superScales, superOffsets,
      activationScales;
  int64_t slotBytes;
  /// Whether weights are decoded by a table in shared memory.
  bool usesPairTable;

  /// Returns how many rows of activations a slot holds.
  int64_t getSlotRows() const {
    return pairing == Pairing::Product ? rows / 2 : rows;
  }
  /// Returns the offset in a slot of what a step's `instruction` reads of them.
  int64_t locateActivations(int64_t instruction) const {
    int64_t byte = instruction * kInstructionBytes;
    return byte / kAtomBytes * getSlotRows() * kAtomBytes + byte % kAtomBytes;
  }
  int64_t countSlots() const { return stages * depthWarps; }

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

  /// The totals pass through shared memory, so many rows at a time.
  int64_t getStagedRows() const {
    return isPersistent ? std::min<int64_t>(rows, 32) : rows;
  }
  /// A row's spare f32 keep a warp's stores in different banks.
  int64_t getStagedRowBytes() const { return (getColumns() + 4) * 4; }
  int64_t getStagedSetBytes() const {
    return getStagedRows() * getStagedRowBytes();
  }

  /// Shared memory has the slots, then these. Unless the next tile is loading,
  /// the staged totals take the place of the slots.
  int64_t getStagingOffset() const {
    return isPersistent ? countSlots() * slotBytes : 0;
  }
  int64_t getTableOffset() const;
  int64_t getBarrierOffset() const;
  /// Two i32 that one thread passes to the others.
  int64_t getMailboxOffset() const { return getSharedBytes() - 8; }
  int64_t getSharedBytes() const { return getBarrierOffset() + kBarrierBytes; }

  /// Returns how many blocks a multiprocessor runs at once.
  int64_t countResidentBlocks() const;

private:
  static constexpr int64_t kBarrierBytes = 512;
};

} // namespace mlir::fpq::nvvm

#endif // FPQ_LIB_TARGET_NVVM_PARTS_TILING_H
