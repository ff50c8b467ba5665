//===- WarpSpecializedKernel.cpp - TMA, and sums in registers -------------===//

#include "../Parts/RegisterTile.h"
#include "TmaKernel.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;

/// Two consumer warpgroups with this many accumulators need more registers.
/// `setmaxnreg` takes them from the producer, which must then be a warpgroup.
static bool reallocatesRegisters(const Tiling &tiling) {
  return tiling.getConsumerThreads() > 128 && tiling.getAccumulators() >= 64;
}

namespace {
class WarpSpecializedKernel : public TmaKernel {
public:
  explicit WarpSpecializedKernel(const Problem &problem)
      : TmaKernel(problem, reallocatesRegisters(problem.tiling) ? 128 : kLanes),
        registers(tiling, *this), engine(problem.engine) {
    emitIf(isEqual(thread, 0), [&] {
      slots.initialize(countFillers(),
                       tiling.columnWarps * tiling.getClusterSize());
    });
    syncBlocks();
    auto runConsumer = [&] {
      if (reallocatesRegisters(tiling))
        NVVM::SetMaxRegisterOp::create(builder, 232,
                                       NVVM::SetMaxRegisterAction::increase);
      forEachTile(
          [&](const Tile &tile, Progress before) { consume(tile, before); });
      return Exprs();
    };
    auto runProducer = [&] {
      if (reallocatesRegisters(tiling))
        NVVM::SetMaxRegisterOp::create(builder, 40,
                                       NVVM::SetMaxRegisterAction::decrease);
      produce();
      return Exprs();
    };
    emitIf(warp < consumers / kLanes, runConsumer, runProducer);
    // The other block may still arrive at this one's barriers.
    if (tiling.pairing != Pairing::None)
      syncBlocks();
  }

private:
  /// The sets of warps along K take turns.
  void consume(const Tile &tile, Progress before) {
    int64_t sets = tiling.depthWarps;
    Expr set = sets > 1 ? warp / tiling.columnWarps : getInt(0);
    // The main loop needs the registers, so the tile's fields wait in the lanes
    // of one.
    Tile stored = tile;
    SmallVector<Expr *> fields = {
        &stored.matrix, &stored.firstPanel, &stored.firstRow, &stored.beginRow,
        &stored.endRow, &stored.number,     &stored.split};
    llvm::erase_if(
        fields, [](Expr *field) { return getConstantIntValue(Value(*field)); });
    Expr parked = getInt(0);
    for (auto [index, field] : llvm::enumerate(fields))
      parked = select(isEqual(lane, index), *field, parked);
    parked = shuffleFrom(parked, lane);

    Exprs totals =
        emitLoop(set, tile.endStep - tile.beginStep, sets, registers.getZeros(),
                 [&](Expr index, Exprs totals) {
                   Expr iteration = before.steps + index;
                   slots.awaitFilled(iteration);
                   totals = registers.addStep(engine, getSlot(iteration),
                                              tile.firstRow, totals);
                   releaseSlot(iteration);
                   return totals;
                 });
    for (auto [index, field] : llvm::enumerate(fields))
      *field = shuffleFrom(parked, getInt(index));
    finish(stored, [&](Pointer target, Expr first) {
      registers.stage(target, totals, first);
    });
  }

  RegisterTile registers;
  MmaEngine engine;
};
} // namespace

Value nvvm::launchWarpSpecializedKernel(KernelLibrary &library,
                                        const MatmulKernel::Problem &problem) {
  return WarpSpecializedKernel(problem).launchTiles(library);
}
