//===- TmaKernel.cpp - Kernels with a producer warp -----------------------===//

#include "TmaKernel.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;

TmaKernel::TmaKernel(const Problem &problem, int64_t helpers)
    : MatmulKernel(problem, helpers), slots(addRing(tiling.countSlots())),
      rank(tile.toInt(32) % tiling.getClusterSize()) {
  if (tiling.pairing != Pairing::None)
    setClusterSize(tiling.getClusterSize());
  activationMap = addTensorMap(problem.operands.activations,
                               tiling.rows / tiling.getClusterSize(),
                               mma.getMappedBits(mma.activationOperand));
  if (mma.layout.order == PackedLayout::Order::Swizzled)
    weightMap = addTensorMap(problem.operands.weights.data, mma.layout.columns,
                             mma.getMappedBits(mma.weightOperand));
}

BarrierRing TmaKernel::addRing(int64_t size) {
  int64_t offset = tiling.getBarrierOffset() + barrierBytes;
  barrierBytes += BarrierRing::getBytes(size);
  assert(tiling.getBarrierOffset() + barrierBytes <= tiling.getMailboxOffset());
  return {scratch + offset, size};
}

void TmaKernel::syncBlocks() {
  syncWarp();
  if (tiling.pairing == Pairing::None)
    return syncThreads();
  NVVM::FenceMbarrierInitOp::create(builder);
  syncCluster(builder);
}

void TmaKernel::forEachTile(function_ref<void(const Tile &, Progress)> body) {
  Expr block = tile.toInt(32);
  if (!tiling.isPersistent) {
    Tile own = locator.locate(block);
    return emitIf(own.hasRows(), [&] { body(own, {getInt(0), getInt(0)}); });
  }
  Expr blocks(builder, NVVM::GridDimXOp::create(builder, builder.getI32Type()));
  emitLoop(0, ceilDiv(locator.countTiles() - block, blocks), 1,
           Exprs(2, getInt(0)), [&](Expr round, const Exprs &before) {
             Tile own = locator.locate(block + round * blocks);
             auto run = [&] {
               body(own, {before[0], before[1]});
               return Exprs{before[0] + 1,
                            before[1] + (own.endStep - own.beginStep)};
             };
             return emitIf(own.hasRows(), run, [&] { return before; });
           });
}

void TmaKernel::forEachStep(const Tile &tile, Progress before,
                            function_ref<void(Expr, Expr)> body) {
  emitLoop(tile.beginStep, tile.endStep, 1, [&](Expr step) {
    body(step, before.steps + (step - tile.beginStep));
  });
}

void TmaKernel::fetchInBulk(const Tile &tile, Expr step, Expr iteration) {
  // The padding of narrow elements does not count.
  auto countBytes = [&](int64_t rows, const Element &operand) {
    return rows * kAtomBytes * mma.getMappedBits(operand) / 8;
  };
  SmallVector<Copy> copies = getCopies(tile, step);
  int64_t bytes =
      tiling.atoms * countBytes(tiling.getSlotRows(), mma.activationOperand);
  bytes += weightMap ? countBytes(mma.layout.columns, mma.weightOperand) : 0;
  for (const Copy &copy : copies)
    bytes += copy.bytes;

  Pointer slot = getSlot(iteration);
  MBarrier filled = slots.getFilled(iteration);
  filled.arriveExpecting(bytes);
  if (weightMap)
    filled.copyBox(mma.chip, slot + tiling.data.offset, weightMap,
                   step * kAtomBytes, getPanel(tile, 0) * mma.layout.columns);
  for (const Copy &copy : copies)
    filled.copyBytes(mma.chip, slot + copy.offset, copy.getSource(getInt(0)),
                     copy.bytes);

  bool isMulticast = tiling.pairing == Pairing::Multicast;
  Expr ownRow = rank * (tiling.rows / 2);
  Pointer target = isMulticast ? slot + ownRow * kAtomBytes : slot;
  for (int64_t atom = 0; atom < tiling.atoms; ++atom)
    filled.copyBox(mma.chip, target + atom * tiling.getSlotRows() * kAtomBytes,
                   activationMap, (step * tiling.atoms + atom) * kAtomBytes,
                   tile.firstRow + ownRow, isMulticast);
}

void TmaKernel::produce() {
  auto fetchAll = [&] {
    forEachTile([&](const Tile &tile, Progress before) {
      forEachStep(tile, before, [&](Expr step, Expr iteration) {
        slots.awaitFree(iteration);
        if (!hasRowScales())
          return fetchInBulk(tile, step, iteration);
        emitIf(electLane(builder), [&] { fetchInBulk(tile, step, iteration); });
        fetchRowScales(tile, step, getSlot(iteration), lane, kLanes);
        slots.getFilled(iteration).arriveAfterCopies();
        syncWarp();
      });
    });
  };
  emitIf(isEqual(warp, consumers / kLanes), [&] {
    if (!hasRowScales())
      return emitIf(electLane(builder), fetchAll);
    fetchAll();
    // A thread must not end before its copies do.
    NVVM::CpAsyncCommitGroupOp::create(builder);
    NVVM::CpAsyncWaitGroupOp::create(builder, 0);
  });
}

void TmaKernel::releaseSlot(Expr iteration) {
  // Without the fence, a load could still be in flight when the slot is
  // refilled.
  fenceAsyncProxy(builder);
  syncWarp();
  MBarrier released = slots.getReleased(iteration);
  if (tiling.pairing == Pairing::Multicast)
    emitIf(lane < tiling.getClusterSize(),
           [&] { released.arriveInBlock(lane); });
  else
    emitIf(isEqual(lane, 0), [&] { released.arrive(); });
}
