//===- TmaKernel.h - Kernels with a producer warp ---------------*- C++ -*-===//

#ifndef FPQ_LIB_TARGET_NVVM_MATMUL_TMAKERNEL_H
#define FPQ_LIB_TARGET_NVVM_MATMUL_TMAKERNEL_H

#include "MatmulKernel.h"

namespace mlir::fpq::nvvm {

/// The warp after the consumers fills a ring of slots with TMA. Each warp keeps
/// to one role, and every role walks the same tiles.
class TmaKernel : public MatmulKernel {
protected:
  TmaKernel(const Problem &problem, int64_t helpers);

  /// How many tiles and how many steps the block has had before.
  struct Progress {
    Expr tiles, steps;
  };
  void forEachTile(function_ref<void(const Tile &, Progress)> body);
  /// Builds `body(step, iteration)`, where the iteration is that of `slots`.
  static void forEachStep(const Tile &tile, Progress before,
                          function_ref<void(Expr, Expr)> body);

  /// Returns the next ring of barriers in shared memory.
  BarrierRing addRing(int64_t size);
  /// Returns how often the producer arrives for each slot.
  Expr countFillers() { return getInt(hasRowScales() ? 1 + kLanes : 1); }
  Pointer getSlot(Expr iteration) {
    return scratch + slots.getBuffer(iteration) * tiling.slotBytes;
  }
  /// Waits for the block, and for the other one of a pair.
  void syncBlocks();

  /// Builds the producer's role.
  void produce();
  /// Frees a slot that the warp has read.
  void releaseSlot(Expr iteration);

private:
  bool hasRowScales() const { return mma.activationScaling == Scaling::Sums; }
  void fetchInBulk(const Tile &tile, Expr step, Expr iteration);

  int64_t barrierBytes = 0;
  Expr activationMap, weightMap;

protected:
  BarrierRing slots;
  /// The block's place in its cluster.
  Expr rank;
};

} // namespace mlir::fpq::nvvm

#endif // FPQ_LIB_TARGET_NVVM_MATMUL_TMAKERNEL_H
