//===- DecodingKernel.cpp - tcgen05 behind a decoder ----------------------===//
//
// The consumers decode weights as they would for `mma.sync`, into one half of
// tensor memory. The other half is a ring of sums, which they take out to scale
// or to store.
//
//===----------------------------------------------------------------------===//

#include "../Parts/RegisterTile.h"
#include "TensorMemoryKernel.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;

/// The columns of tensor memory that one instruction's weights take.
static constexpr int64_t kInstructionColumns = kInstructionBytes / 4;

namespace {
class DecodingKernel : public TensorMemoryKernel {
public:
  explicit DecodingKernel(const Problem &problem)
      : TensorMemoryKernel(problem), registers(tiling, *this),
        decoded(addRing(tiling.stages)),
        sums(addRing(std::min<int64_t>(kTensorColumns / 2 / tiling.rows, 4))),
        instructions(mma.layout.step / mma.getDepth()),
        intervals(tiling.interval > 0 ? mma.layout.step / tiling.interval : 0) {
    assert(tiling.stages * instructions * kInstructionColumns <=
           kTensorColumns / 2);
    emitIf(isEqual(thread, 0), [&] {
      // Those who scale a slot's sums are the last to read it.
      slots.initialize(countFillers(), intervals > 0 ? tiling.columnWarps : 1);
      decoded.initialize(getInt(consumers), 1);
      sums.initialize(getInt(1), consumers);
    });
    runRoles(
        [&](const Tile &tile, Progress before) { multiplyTile(tile, before); },
        [&](const Tile &tile, Progress before) {
          if (intervals > 0)
            decodeAndScale(tile, before);
          else
            decodeAndStore(tile, before);
        });
  }

private:
  /// A warp reaches a quarter of the lanes, which it shares with another. Its
  /// sums come back in the lanes of its weights, so their order is free.
  Expr getOwnLanes() { return (warp % 4 * 32 + warp / 4 * 16) << 16; }
  Expr getWeightsColumn(Expr iteration) {
    return slots.getBuffer(iteration) * (instructions * kInstructionColumns) +
           kTensorColumns / 2;
  }
  Expr getSumsColumn(Expr index) { return sums.getBuffer(index) * tiling.rows; }

  /// Issues `count` of a step's instructions.
  void multiply(Expr iteration, int64_t first, int64_t count, Expr index,
                Expr adds) {
    constexpr uint32_t kSumsInF32 = 1 << 4;
    for (int64_t i = first; i < first + count; ++i)
      NVVM::Tcgen05MMAOp::create(
          builder,
          mma.arithmetic == Arithmetic::FP8 ? NVVM::Tcgen05MMAKind::F8F6F4
                                            : NVVM::Tcgen05MMAKind::F16,
          getGroup(), NVVM::Tcgen05MMACollectorOp::DISCARD, /*aShift=*/false,
          locate(getSumsColumn(index)),
          locate(getWeightsColumn(iteration) + i * kInstructionColumns),
          describeOperand(iteration, tiling.locateActivations(i)),
          getInt(describeProduct() | kSumsInF32),
          i > first ? adds.like(1) : adds, /*scaleInputD=*/Value(),
          /*disableOutputLane=*/Value());
  }

  void multiplyTile(const Tile &tile, Progress before) {
    if (intervals == 0)
      sums.awaitFree(before.tiles);
    forEachStep(tile, before, [&](Expr step, Expr iteration) {
      // The decoders have waited for the slot.
      decoded.awaitFilled(iteration);
      Expr adds = tile.beginStep < step;
      if (intervals == 0) {
        fenceAfterSync();
        multiply(iteration, 0, instructions, before.tiles, adds);
        slots.getReleased(iteration).arriveAfterProducts();
      }
      for (int64_t i = 0; i < intervals; ++i) {
        Expr index = iteration * intervals + i;
        int64_t count = instructions / intervals;
        sums.awaitFree(index);
        fenceAfterSync();
        multiply(iteration, i * count, count, index, adds.like(0));
        sums.getFilled(index).arriveAfterProducts();
      }
    });
    if (intervals == 0)
      sums.getFilled(before.tiles).arriveAfterProducts();
  }

  /// The slot was refilled only after its last products, so their weights are
  /// free too.
  void decodeStep(Expr iteration) {
    slots.awaitFilled(iteration);
    fenceAfterSync();
    RegisterTile::Step step = registers.load(getSlot(iteration));
    SmallVector<Value> weights;
    for (int64_t k = 0; k < mma.layout.step; k += mma.getDepth())
      llvm::append_range(weights, registers.decode(step, k));
    syncWarp();
    NVVM::Tcgen05StOp::create(
        builder, /*unpack=*/false, NVVM::Tcgen05LdStShape::SHAPE_16X128B,
        locate(getOwnLanes() + getWeightsColumn(iteration)),
        vector::FromElementsOp::create(
            builder, VectorType::get(weights.size(), builder.getI32Type()),
            weights),
        /*offset=*/Value());
    NVVM::Tcgen05WaitOp::create(builder, NVVM::Tcgen05WaitKind::STORE);
    fenceBeforeSync();
    // The products release the slot, and TMA refills it after these reads.
    if (intervals == 0)
      fenceAsyncProxy(builder);
    decoded.getFilled(iteration).arrive();
  }

  /// Returns the sums of `count` rows, in the order of a fragment.
  Exprs loadFragment(Expr column, int64_t count) {
    return loadSums("16x256b", count / 8, count / 2, getOwnLanes() + column);
  }

  /// Calls `use` while the products' `index`-th sums are ready.
  void withSums(Expr index, function_ref<void()> use) {
    sums.awaitFilled(index);
    fenceAfterSync();
    use();
    fenceBeforeSync();
    sums.getReleased(index).arrive();
  }

  void decodeAndStore(const Tile &tile, Progress before) {
    forEachStep(tile, before,
                [&](Expr, Expr iteration) { decodeStep(iteration); });
    withSums(before.tiles, [&] {
      finish(tile, [&](Pointer target, Expr first) {
        Exprs totals = loadFragment(getSumsColumn(before.tiles) + first,
                                    tiling.getStagedRows());
        // With no step, nothing has written the totals.
        for (Expr &total : totals)
          total = select(0 < depth, total, 0);
        registers.stage(target, totals);
      });
    });
  }

  /// Decoding runs one step ahead, so that the tensor core has work while the
  /// consumers scale.
  void decodeAndScale(const Tile &tile, Progress before) {
    Expr steps = tile.endStep - tile.beginStep;
    Exprs totals = emitLoop(
        0, steps + 1, 1, registers.getZeros(),
        [&](Expr ahead, const Exprs &totals) {
          emitIf(ahead < steps, [&] { decodeStep(before.steps + ahead); });
          return emitIf(
              0 < ahead,
              [&] { return scaleStep(before.steps + ahead - 1, totals); },
              [&] { return totals; });
        });
    finish(tile, [&](Pointer target, Expr first) {
      registers.stage(target, totals, first);
    });
  }

  Exprs scaleStep(Expr iteration, Exprs totals) {
    RegisterTile::Step step = registers.load(getSlot(iteration));
    for (int64_t i = 0; i < intervals; ++i) {
      // More scales than these would not stay in registers beside the sums.
      if (i > 0 && i % 4 == 0)
        step = registers.load(getSlot(iteration));
      Expr index = iteration * intervals + i;
      Exprs own;
      withSums(index,
               [&] { own = loadFragment(getSumsColumn(index), tiling.rows); });
      registers.addSums(step, i * tiling.interval, own, totals);
    }
    releaseSlot(iteration);
    return totals;
  }

  RegisterTile registers;
  BarrierRing decoded, sums;
  /// Of a step. With no intervals, a tile's sums stay in tensor memory.
  int64_t instructions, intervals;
};
} // namespace

Value nvvm::launchDecodingKernel(KernelLibrary &library,
                                 const MatmulKernel::Problem &problem) {
  return DecodingKernel(problem).launchTiles(library);
}
