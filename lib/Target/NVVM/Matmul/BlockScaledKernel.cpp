//===- BlockScaledKernel.cpp - tcgen05 with block scales ------------------===//
//
// The tensor core reads both operands and their scales, and the consumers only
// store. Half of tensor memory holds totals. If that is room for two tiles, one
// is stored while the next is summed. The other half holds scales.
//
//===----------------------------------------------------------------------===//

#include "TensorMemoryKernel.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;

/// A tile of scales has four for each of 128 rows. It takes four columns of
/// tensor memory.
static constexpr int64_t kScaleTileRows = 128, kScaleTileBytes = 512,
                         kScaleTileColumns = 4;

namespace {
class BlockScaledKernel : public TensorMemoryKernel {
public:
  explicit BlockScaledKernel(const Problem &problem)
      : TensorMemoryKernel(problem),
        totals(addRing(kTensorColumns / 2 / tiling.rows)) {
    emitIf(isEqual(thread, 0), [&] {
      // The first block of a pair also waits for the second one's slot.
      slots.initialize(isPaired() ? 2 - rank : getInt(1), 1);
      totals.initialize(getInt(1), consumers * tiling.getClusterSize());
    });
    auto issue = [&](const Tile &tile, Progress before) {
      emitIf(isEqual(rank, 0), [&] { multiplyTile(tile, before); });
      emitIf(isEqual(rank, 1), [&] { reportSlots(tile, before); });
    };
    runRoles(issue, [&](const Tile &tile, Progress before) {
      storeTile(tile, before);
    });
  }

private:
  void reportSlots(const Tile &tile, Progress before) {
    if (!isPaired())
      return;
    forEachStep(tile, before, [&](Expr, Expr iteration) {
      slots.awaitFilled(iteration);
      slots.getFilled(iteration).arriveInBlock(getInt(0));
    });
  }

  void multiplyStep(Expr iteration, Expr sums, Expr adds) {
    // Each slot's scales have columns of their own, since a copy is not ordered
    // after the products before it. An instruction's weight scales come first,
    // and then those of each panel of activations.
    int64_t tiles = tiling.scales.bytes / kScaleTileBytes;
    int64_t panels = 1 + tiling.rows / kScaleTileRows;
    assert(tiling.stages * tiles * panels * kScaleTileColumns <=
           kTensorColumns / 2);
    auto locateScales = [&](int64_t index, int64_t panel) {
      return locate(
          slots.getBuffer(iteration) * (tiles * panels * kScaleTileColumns) +
          (kTensorColumns / 2 + (index * panels + panel) * kScaleTileColumns));
    };
    for (int64_t panel = 0; panel < panels; ++panel) {
      int64_t offset = panel == 0 ? tiling.scales.offset
                                  : tiling.activationScales.offset +
                                        (panel - 1) * tiling.scales.bytes;
      for (int64_t i = 0; i < tiles; ++i)
        NVVM::Tcgen05CpOp::create(builder, NVVM::Tcgen05CpShape::SHAPE_32x128b,
                                  getGroup(), NVVM::Tcgen05CpMulticast::WARPX4,
                                  /*srcFormat=*/nullptr, locateScales(i, panel),
                                  describeOperand(iteration,
                                                  offset + i * kScaleTileBytes,
                                                  /*isSwizzled=*/false));
    }

    using Kind = decltype(NVVM::Tcgen05MMABlockScaleOp().getKind());
    uint32_t isPowerOfTwo =
        mma.weights.getScale()->getKind() == Element::Kind::PowerOfTwo;
    for (int64_t i = 0; i < mma.layout.step / mma.getDepth(); ++i) {
      int64_t scale = i * mma.getScalesPerInstruction();
      uint32_t descriptor = describeProduct() | scale % 4 << 4 |
                            isPowerOfTwo << 23 | scale % 4 << 29;
      NVVM::Tcgen05MMABlockScaleOp::create(
          builder, *NVVM::symbolizeEnum<Kind>(mma.getKind()), getGroup(),
          mma.weights.getRowBlockSize() == 16
              ? NVVM::Tcgen05MMABlockScale::BLOCK16
              : NVVM::Tcgen05MMABlockScale::BLOCK32,
          NVVM::Tcgen05MMACollectorOp::DISCARD, locate(sums),
          describeOperand(iteration,
                          tiling.data.offset + i * kInstructionBytes),
          describeOperand(iteration, tiling.locateActivations(i)),
          getInt(descriptor), i > 0 ? adds.like(1) : adds,
          locateScales(scale / 4, 0), locateScales(scale / 4, 1));
    }
  }

  void multiplyTile(const Tile &tile, Progress before) {
    totals.awaitFree(before.tiles);
    forEachStep(tile, before, [&](Expr step, Expr iteration) {
      slots.awaitFilled(iteration);
      fenceAfterSync();
      multiplyStep(iteration, totals.getBuffer(before.tiles) * tiling.rows,
                   tile.beginStep < step);
      slots.getReleased(iteration).arriveAfterProducts(isPaired());
    });
    totals.getFilled(before.tiles).arriveAfterProducts(isPaired());
  }

  void storeTile(const Tile &tile, Progress before) {
    totals.awaitFilled(before.tiles);
    fenceAfterSync();
    Expr own =
        (warp * kLanes << 16) + totals.getBuffer(before.tiles) * tiling.rows;
    finish(tile, [&](Pointer target, Expr first) {
      int64_t count = tiling.getStagedRows();
      // With no step, nothing has written the totals.
      for (auto [row, total] :
           llvm::enumerate(loadSums("32x32b", count, count, own + first)))
        (target + thread * 4 + row * tiling.getStagedRowBytes())
            .store(select(0 < depth, total, 0));
    });
    fenceBeforeSync();
    if (isPaired())
      totals.getReleased(before.tiles).arriveInBlock(getInt(0));
    else
      totals.getReleased(before.tiles).arrive();
  }

  BarrierRing totals;
};
} // namespace

Value nvvm::launchBlockScaledKernel(KernelLibrary &library,
                                    const MatmulKernel::Problem &problem) {
  return BlockScaledKernel(problem).launchTiles(library);
}
