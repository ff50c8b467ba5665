//===- Schedules.h - How a matmul is cut up ---------------------*- C++ -*-===//

#ifndef FPQ_LIB_TARGET_NVVM_KERNEL_SCHEDULES_H
#define FPQ_LIB_TARGET_NVVM_KERNEL_SCHEDULES_H

#include "DeviceKernel.h"
#include "MatmulPlan.h"

namespace mlir::fpq::nvvm {

/// What multiplies, and what fills shared memory for it.
enum class Pipeline : uint8_t {
  /// `mma.sync`, by the warps that also issue `cp.async`.
  Warps,
  /// `mma.sync`, behind a producer warp and the copy engine.
  FedWarps,
  /// `wgmma`, likewise.
  FedGroups,
  /// `tcgen05`, with a warp each to load and to multiply, over persistent
  /// tiles.
  TensorMemory,
};

/// One row of the table of schedules.
struct Schedule {
  /// It is taken up to this M. With 0 it is only a candidate for tuning.
  int64_t maxRows;
  Pipeline pipeline;
  /// The rows of a thread block's tile.
  int64_t rows;
  /// So many warps share its columns, each with `fragments` runs of 16.
  int64_t columnWarps, fragments;
  /// So many sets of those warps take turns along K.
  int64_t depthWarps;
  /// The most stages of the pipeline. There are fewer if memory is short.
  int64_t stages;

  int64_t getColumns() const { return columnWarps * fragments * 16; }
  int64_t getConsumerThreads() const {
    return columnWarps * depthWarps * kLanes;
  }
};

/// A schedule, fitted to a plan. A *slot* of shared memory holds one step of a
/// tile: the activations, then each of the parts below, panel after panel.
struct Tiling : Schedule {
  /// Returns the schedules that fit the chip's registers and memory, in order.
  static std::vector<Tiling> getAll(const MatmulPlan &plan);

  struct Part {
    int64_t offset, bytes;
  };

  const MatmulPlan &plan;
  Scaling weightScaling;
  /// How much of K is summed before the sums are scaled, or 0 for all.
  int64_t interval;
  /// The panels of weights, and the atoms in a row of activations.
  int64_t panels, atoms;
  Part data, scales, zeroPoints, activationScales;
  int64_t slotBytes;

  int64_t getActivationBlocksPerStep() const {
    return plan.layout.getBlocksPerStep(plan.activations);
  }
  /// Block scales come in fixed tiles, so a tile's rows must then lie in one.
  int64_t getRowAlignment() const {
    return plan.arithmetic == Arithmetic::BlockScaled ? rows : 1;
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
  Tiling(const Schedule &schedule, const MatmulPlan &plan);
};

} // namespace mlir::fpq::nvvm

#endif // FPQ_LIB_TARGET_NVVM_KERNEL_SCHEDULES_H
