//===- RegisterKernel.cpp - Pipelines that sum in registers ---------------===//
//
// A block computes one tile. Its totals then pass through shared memory, where
// the warps that split K meet, and from where rows are stored whole.
//
//===----------------------------------------------------------------------===//

#include "MatmulKernel.h"
#include "RegisterTile.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;

/// Two groups of consumers with this many accumulators need the registers of a
/// third, so the producer is then a whole group.
static bool lendsRegisters(const Tiling &tiling) {
  return tiling.getConsumerThreads() > 128 && tiling.getAccumulators() > 64;
}

static int64_t countThreads(const Tiling &tiling) {
  int64_t producers = tiling.pipeline == Pipeline::Warps ? 0
                      : lendsRegisters(tiling)           ? 128
                                                         : kLanes;
  return tiling.getConsumerThreads() + producers;
}

namespace {
class RegisterKernel : public MatmulKernel {
public:
  RegisterKernel(ImplicitLocOpBuilder &caller, const Problem &problem)
      : MatmulKernel(caller, problem, countThreads(problem.tiling)),
        registers(tiling, *this), consumers(tiling.getConsumerThreads()) {
    Tile own = locate(tile);
    emitIf(own.hasRows(), [&] {
      if (tiling.pipeline == Pipeline::Warps)
        finish(own, fetchAndSum(own));
      else
        runInRoles(own);
    });
  }

private:
  /// Has all threads copy one step.
  void fetch(const Tile &tile, Expr step, Pointer slot) {
    for (const Copy &copy : getCopies(tile, step))
      shareOut(copy.bytes / kAlignment, thread, threads, [&](Expr chunk) {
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
    if (plan.activationScaling == Scaling::Sums)
      fetchRowScales(tile, step, slot, thread, threads);
  }

  /// A stage has a slot for each set of warps along K.
  Exprs fetchAndSum(const Tile &tile) {
    int64_t sets = tiling.depthWarps;
    auto getSlot = [&](Expr turn, Expr set) {
      return scratch +
             ((turn.toInt(32) % tiling.stages).to(set.getType()) * sets + set) *
                 tiling.slotBytes;
    };
    auto fetchStage = [&](Expr turn) {
      for (int64_t set = 0; set < sets; ++set) {
        Expr step = tile.beginStep + turn * sets + set;
        emitIf(step < tile.endStep,
               [&] { fetch(tile, step, getSlot(turn, getIndex(set))); });
      }
      NVVM::CpAsyncCommitGroupOp::create(builder);
    };
    emitLoop(0, getIndex(tiling.stages - 1), 1, fetchStage);

    Expr set = warp / tiling.columnWarps;
    return emitLoop(
        0, ceilDiv(tile.endStep - tile.beginStep, sets), 1,
        registers.getZeros(), [&](Expr turn, const Exprs &totals) {
          // Past the barrier this stage is full, and nobody reads the last one.
          NVVM::CpAsyncWaitGroupOp::create(builder, tiling.stages - 2);
          NVVM::Barrier0Op::create(builder);
          fetchStage(turn + (tiling.stages - 1));
          auto add = [&] {
            return registers.addStep(getSlot(turn, set), tile.firstRow, totals);
          };
          if (sets == 1)
            return add();
          return emitIf(tile.beginStep + turn * sets + set < tile.endStep, add,
                        [&] { return totals; });
        });
  }

  void runInRoles(const Tile &tile) {
    Ring ring(scratch + tiling.getBarrierOffset(), tiling.stages);
    bool hasRowScales = plan.activationScaling == Scaling::Sums;
    emitIf(isEqual(thread, 0), [&] {
      ring.initialize(hasRowScales ? 1 + kLanes : 1, consumers / kLanes);
    });
    NVVM::Barrier0Op::create(builder);

    Expr turns = tile.endStep - tile.beginStep;
    auto getSlot = [&](Expr turn) {
      return scratch + ring.getBuffer(turn) * tiling.slotBytes;
    };
    auto produce = [&] {
      if (lendsRegisters(tiling))
        NVVM::SetMaxRegisterOp::create(builder, 40,
                                       NVVM::SetMaxRegisterAction::decrease);
      emitIf(thread < consumers + (hasRowScales ? kLanes : 1), [&] {
        emitLoop(0, turns, 1, [&](Expr turn) {
          ring.awaitFree(turn);
          emitIf(isEqual(lane, 0), [&] {
            fetchInBulk(tile, tile.beginStep + turn, getSlot(turn),
                        ring.getFilled(turn));
          });
          if (!hasRowScales)
            return;
          fetchRowScales(tile, tile.beginStep + turn, getSlot(turn), lane,
                         kLanes);
          ring.getFilled(turn).arriveAfterCopies();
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
      if (lendsRegisters(tiling))
        NVVM::SetMaxRegisterOp::create(builder, 232,
                                       NVVM::SetMaxRegisterAction::increase);
      finish(tile, emitLoop(0, turns, 1, registers.getZeros(),
                            [&](Expr turn, Exprs totals) {
                              ring.awaitFilled(turn);
                              totals = registers.addStep(getSlot(turn),
                                                         tile.firstRow, totals);
                              // Or a load could still be in flight when the
                              // slot is refilled.
                              fenceCopyEngine(builder);
                              syncWarp();
                              emitIf(isEqual(lane, 0),
                                     [&] { ring.getReleased(turn).arrive(); });
                              return totals;
                            }));
      return Exprs();
    };
    emitIf(thread < consumers, consume, produce);
  }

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
    Expr column = tile.firstPanel * plan.layout.columns + thread % width;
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
} // namespace

MatmulResults nvvm::launchRegisterKernel(ImplicitLocOpBuilder &caller,
                                         KernelLibrary &library,
                                         const MatmulKernel::Problem &problem) {
  return RegisterKernel(caller, problem)
      .launchTiles(library, problem.division.countTiles());
}
