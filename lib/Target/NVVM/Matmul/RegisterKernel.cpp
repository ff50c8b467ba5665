//===- RegisterKernel.cpp - Pipelines that sum in registers ---------------===//
//
// A block computes one tile. Its totals then pass through shared memory, where
// the warps that split K meet, and from where rows are stored whole.
//
//===----------------------------------------------------------------------===//

#include "../Parts/RegisterTile.h"
#include "MatmulKernel.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;

/// Two consumer warpgroups with this many accumulators need more registers.
/// `setmaxnreg` takes them from the producer, which must then be a warpgroup.
static bool reallocatesRegisters(const Tiling &tiling) {
  return tiling.getConsumerThreads() > 128 && tiling.getAccumulators() > 64;
}

namespace {
/// What the main loops share: an engine's register tile, and its epilogue.
class RegisterKernel : public MatmulKernel {
protected:
  RegisterKernel(const Problem &problem, int64_t producers)
      : MatmulKernel(problem, problem.tiling.getConsumerThreads() + producers,
                     /*usesTma=*/producers > 0),
        registers(tiling, problem.engine, *this),
        consumers(tiling.getConsumerThreads()) {}

  void syncConsumers() {
    Expr id = Expr::getConstant(builder, builder.getI32Type(), 1);
    NVVM::BarrierOp::create(builder, TypeRange(), id, id.like(consumers),
                            /*reductionOp=*/nullptr,
                            /*reductionPredicate=*/Value());
  }

  void finish(const Tile &tile, ArrayRef<Expr> totals) {
    int64_t rowStride = tiling.getTotalsStride() * 4,
            setStride = tiling.rows * rowStride;
    syncConsumers();
    registers.store(scratch + warp / tiling.columnWarps * setStride, totals);
    syncConsumers();

    int64_t width = tiling.getColumns();
    Expr column = tile.firstPanel * mma.layout.columns + thread % width;
    emitIf(column < columns, [&] {
      Expr factor = getFactor(tile, column);
      emitLoop(tile.beginRow + thread / width, tile.endRow, consumers / width,
               [&](Expr row) {
                 Pointer source = scratch + ((row - tile.firstRow) * rowStride +
                                             thread % width * 4);
                 Expr total = source.load(factor.getType());
                 for (int64_t set = 1; set < tiling.depthWarps; ++set)
                   total = total +
                           (source + set * setStride).load(factor.getType());
                 store(tile, row, column, total, factor);
               });
    });
  }

  RegisterTile registers;
  int64_t consumers;
};

/// The warps that multiply also load, with `cp.async`, some stages ahead.
class MultistageKernel : public RegisterKernel {
public:
  explicit MultistageKernel(const Problem &problem)
      : RegisterKernel(problem, 0) {
    Tile own = locate(tile);
    emitIf(own.hasRows(), [&] { finish(own, fetchAndSum(own)); });
  }

private:
  /// Has all threads copy one step.
  void fetch(const Tile &tile, Expr step, Pointer slot) {
    for (const Copy &copy : getCopies(tile, step))
      distribute(copy.bytes / kAlignment, thread, threads, [&](Expr chunk) {
        copyAsync(slot + copy.offset + chunk * kAlignment,
                  copy.source + chunk * kAlignment, kAlignment);
      });
    int64_t chunks = tiling.atoms * kAtomBytes / kAlignment;
    // A thread takes the same chunk of each row, so it needs one address.
    Expr first = thread / chunks, chunk = thread % chunks;
    Expr byte = (step * chunks + chunk) * kAlignment;
    Expr left =
        select(byte < rowBytes, tile.endRow - tile.firstRow, 0).toInt(32);
    Pointer source = activations + (tile.firstRow + first) * rowBytes + byte;
    Pointer target = slot + ((chunk / 8 * tiling.rows + first) * kAtomBytes +
                             (chunk ^ first) % 8 * kAlignment);
    for (int64_t row = 0; row < tiling.rows; row += threads / chunks)
      emitIf(first + row < tiling.rows, [&] {
        copyAsync(target + row * kAtomBytes, source + rowBytes * row,
                  kAlignment, first.toInt(32) + row < left);
      });
    if (mma.activationScaling == Scaling::Sums)
      fetchRowScales(tile, step, slot, thread, threads);
  }

  /// A stage has a slot for each set of warps along K.
  Exprs fetchAndSum(const Tile &tile) {
    int64_t sets = tiling.depthWarps;
    auto getSlot = [&](Expr iteration, Expr set) {
      return scratch +
             ((iteration.toInt(32) % tiling.stages).to(set.getType()) * sets +
              set) *
                 tiling.slotBytes;
    };
    auto fetchStage = [&](Expr iteration) {
      for (int64_t set = 0; set < sets; ++set) {
        Expr step = tile.beginStep + iteration * sets + set;
        emitIf(step < tile.endStep,
               [&] { fetch(tile, step, getSlot(iteration, getIndex(set))); });
      }
      NVVM::CpAsyncCommitGroupOp::create(builder);
    };
    emitLoop(0, getIndex(tiling.stages - 1), 1, fetchStage);

    Expr set = warp / tiling.columnWarps;
    return emitLoop(
        0, ceilDiv(tile.endStep - tile.beginStep, sets), 1,
        registers.getZeros(), [&](Expr iteration, const Exprs &totals) {
          // Past the barrier this stage is full, and nobody reads the last one.
          NVVM::CpAsyncWaitGroupOp::create(builder, tiling.stages - 2);
          NVVM::Barrier0Op::create(builder);
          fetchStage(iteration + (tiling.stages - 1));
          auto add = [&] {
            return registers.addStep(getSlot(iteration, set), tile.firstRow,
                                     totals);
          };
          if (sets == 1)
            return add();
          return emitIf(tile.beginStep + iteration * sets + set < tile.endStep,
                        add, [&] { return totals; });
        });
  }
};

/// A producer warp loads with TMA, and the consumer warps multiply.
class WarpSpecializedKernel : public RegisterKernel {
public:
  explicit WarpSpecializedKernel(const Problem &problem)
      : RegisterKernel(problem,
                       reallocatesRegisters(problem.tiling) ? 128 : kLanes) {
    Tile own = locate(tile);
    emitIf(own.hasRows(), [&] { produceAndConsume(own); });
  }

private:
  void produceAndConsume(const Tile &tile) {
    BarrierRing ring(scratch + tiling.getBarrierOffset(), tiling.stages);
    bool hasRowScales = mma.activationScaling == Scaling::Sums;
    emitIf(isEqual(thread, 0), [&] {
      ring.initialize(hasRowScales ? 1 + kLanes : 1, consumers / kLanes);
    });
    NVVM::Barrier0Op::create(builder);

    Expr iterations = tile.endStep - tile.beginStep;
    auto getSlot = [&](Expr iteration) {
      return scratch + ring.getBuffer(iteration) * tiling.slotBytes;
    };
    auto produce = [&] {
      if (reallocatesRegisters(tiling))
        NVVM::SetMaxRegisterOp::create(builder, 40,
                                       NVVM::SetMaxRegisterAction::decrease);
      emitIf(thread < consumers + (hasRowScales ? kLanes : 1), [&] {
        emitLoop(0, iterations, 1, [&](Expr iteration) {
          ring.awaitFree(iteration);
          emitIf(isEqual(lane, 0), [&] {
            fetchInBulk(tile, tile.beginStep + iteration, getSlot(iteration),
                        ring.getFilled(iteration));
          });
          if (!hasRowScales)
            return;
          fetchRowScales(tile, tile.beginStep + iteration, getSlot(iteration),
                         lane, kLanes);
          ring.getFilled(iteration).arriveAfterCopies();
          syncWarp();
        });
        // A thread must not end before its copies do.
        if (hasRowScales) {
          NVVM::CpAsyncCommitGroupOp::create(builder);
          NVVM::CpAsyncWaitGroupOp::create(builder, 0);
        }
      });
      return Exprs();
    };
    auto consume = [&] {
      if (reallocatesRegisters(tiling))
        NVVM::SetMaxRegisterOp::create(builder, 232,
                                       NVVM::SetMaxRegisterAction::increase);
      finish(tile, emitLoop(0, iterations, 1, registers.getZeros(),
                            [&](Expr iteration, Exprs totals) {
                              ring.awaitFilled(iteration);
                              totals = registers.addStep(getSlot(iteration),
                                                         tile.firstRow, totals);
                              // Without the fence, a load could still be in
                              // flight when the slot is refilled.
                              fenceAsyncProxy(builder);
                              syncWarp();
                              emitIf(isEqual(lane, 0), [&] {
                                ring.getReleased(iteration).arrive();
                              });
                              return totals;
                            }));
      return Exprs();
    };
    emitIf(thread < consumers, consume, produce);
  }
};
} // namespace

MatmulResults
nvvm::launchMultistageKernel(KernelLibrary &library,
                             const MatmulKernel::Problem &problem) {
  return MultistageKernel(problem).launchTiles(library,
                                               problem.grid.countTiles());
}

MatmulResults
nvvm::launchWarpSpecializedKernel(KernelLibrary &library,
                                  const MatmulKernel::Problem &problem) {
  return WarpSpecializedKernel(problem).launchTiles(library,
                                                    problem.grid.countTiles());
}
