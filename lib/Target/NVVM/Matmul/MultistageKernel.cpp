//===- MultistageKernel.cpp - The cp.async pipeline -----------------------===//

#include "../Parts/RegisterTile.h"
#include "MatmulKernel.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;

namespace {
/// The warps that multiply also load, some stages ahead. A stage has a slot for
/// each set of warps along K, which that set fills.
class MultistageKernel : public MatmulKernel {
public:
  explicit MultistageKernel(const Problem &problem)
      : MatmulKernel(problem, /*helpers=*/0), registers(tiling, *this),
        engine(problem.engine) {
    Value source = problem.operands.activations;
    activations = addInput(source);
    rowBytes =
        addInt(emitSize(caller, source, -1) *
               (getElementTypeOrSelf(source).getIntOrFloatBitWidth() / 8));
    Tile own = locator.locate(tile.toInt(32));
    emitIf(own.hasRows(), [&] {
      Exprs totals = fetchAndSum(own);
      finish(own,
             [&](Pointer target, Expr) { registers.stage(target, totals); });
    });
  }

private:
  void fetch(const Tile &tile, Expr step, Pointer slot) {
    int64_t count = tiling.columnWarps * kLanes;
    Expr index = thread % count;
    for (const Copy &copy : getCopies(tile, step))
      for (int64_t byte = 0; byte < copy.bytes; byte += count * kAlignment) {
        // All but a constant is the same for a thread's chunks.
        auto copyChunk = [&] {
          copyAsync(slot + index * kAlignment + (copy.offset + byte),
                    copy.getSource(index * kAlignment) + byte, kAlignment);
        };
        if (byte + count * kAlignment <= copy.bytes)
          copyChunk();
        else
          emitIf(index < (copy.bytes - byte) / kAlignment, copyChunk);
      }
    int64_t chunks = tiling.atoms * kAtomBytes / kAlignment;
    // A thread takes the same chunk of each row, so it needs one address.
    Expr first = index / chunks, chunk = index % chunks;
    Expr byte = (step * chunks + chunk) * kAlignment;
    Expr left = select(byte < rowBytes, tile.endRow - tile.firstRow, 0);
    Pointer source = activations +
                     (tile.firstRow + first).toIndex() * rowBytes.toIndex() +
                     byte;
    Pointer target = slot + ((chunk / 8 * tiling.rows + first) * kAtomBytes +
                             (chunk ^ first) % 8 * kAlignment);
    for (int64_t row = 0; row < tiling.rows; row += count / chunks)
      emitIf(first + row < tiling.rows, [&] {
        copyAsync(target + row * kAtomBytes, source + rowBytes.toIndex() * row,
                  kAlignment, first + row < left);
      });
    if (mma.activationScaling == Scaling::Sums)
      fetchRowScales(tile, step, slot, index, count);
  }

  Exprs fetchAndSum(const Tile &tile) {
    int64_t sets = tiling.depthWarps;
    Expr set = sets > 1 ? warp / tiling.columnWarps : getInt(0);
    auto getStep = [&](Expr iteration) {
      return tile.beginStep + iteration * sets + set;
    };
    auto getSlot = [&](Expr iteration) {
      return scratch +
             (iteration % tiling.stages * sets + set) * tiling.slotBytes;
    };
    auto fetchStage = [&](Expr iteration) {
      emitIf(getStep(iteration) < tile.endStep,
             [&] { fetch(tile, getStep(iteration), getSlot(iteration)); });
      NVVM::CpAsyncCommitGroupOp::create(builder);
    };
    emitLoop(0, getInt(tiling.stages - 1), 1, fetchStage);

    return emitLoop(
        0, ceilDiv(tile.endStep - tile.beginStep, sets), 1,
        registers.getZeros(), [&](Expr iteration, const Exprs &totals) {
          // Past the barrier this stage is full, and nobody reads the last one.
          NVVM::CpAsyncWaitGroupOp::create(builder, tiling.stages - 2);
          syncThreads();
          fetchStage(iteration + (tiling.stages - 1));
          auto add = [&] {
            return registers.addStep(engine, getSlot(iteration), tile.firstRow,
                                     totals);
          };
          if (sets == 1)
            return add();
          return emitIf(getStep(iteration) < tile.endStep, add,
                        [&] { return totals; });
        });
  }

  RegisterTile registers;
  MmaEngine engine;
  Pointer activations;
  Expr rowBytes;
};
} // namespace

Value nvvm::launchMultistageKernel(KernelLibrary &library,
                                   const MatmulKernel::Problem &problem) {
  return MultistageKernel(problem).launchTiles(library);
}
