//===- TensorMemoryKernel.cpp - The tcgen05 pipeline ----------------------===//
//
// Each block takes tile after tile. One warp loads steps, one multiplies them,
// and four store totals. Tensor memory holds two tiles of totals, so one is
// stored while the next is summed. Its lanes are the tile's columns.
//
//===----------------------------------------------------------------------===//

#include "MatmulKernel.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;

static constexpr int64_t kStoreWarps = 4, kLoadWarp = 4, kProductWarp = 5;
static constexpr int64_t kTensorColumns = 512, kTotalsBuffers = 2;
/// The size of a tile of scales, and the columns of tensor memory that it
/// takes.
static constexpr int64_t kScaleTileBytes = 512, kScaleTileColumns = 4;
/// The rows that a thread takes out of tensor memory at once.
static constexpr int64_t kRowsPerLoad = 8;

/// Returns the descriptor of the `index`-th instruction of a step.
static uint32_t describeInstruction(const Tiling &tiling, int64_t index) {
  const MmaConfig &mma = tiling.mma;
  auto getFormat = [&](const Element &element) -> uint32_t {
    static constexpr StringRef kFormats[] = {"e4m3", "e5m2", "",
                                             "e2m3", "e3m2", "e2m1"};
    return mma.isDense() ? 1
                         : llvm::find(kFormats, getPtxName(element)) - kFormats;
  };
  uint32_t firstScale = index * mma.getScalesPerInstruction() % 4;
  uint32_t isPowerOfTwo =
      mma.weights.getScale()->getKind() == Element::Kind::PowerOfTwo;
  return firstScale << 4 | getFormat(mma.weightOperand) << 7 |
         getFormat(mma.activationOperand) << 10 | tiling.rows / 8 << 17 |
         isPowerOfTwo << 23 | tiling.getColumns() / 16 << 24 | firstScale << 29;
}

static Expr describeOperand(Pointer start, bool isSwizzled) {
  constexpr uint64_t kVersion = uint64_t{1} << 46,
                     kSwizzle128 = uint64_t{2} << 61;
  Expr descriptor = describeMatrix(start, 8 * (isSwizzled ? kAtomBytes : 16));
  return descriptor |
         descriptor.likeBits(kVersion | (isSwizzled ? kSwizzle128 : 0));
}

namespace {
class TensorMemoryKernel : public MatmulKernel {
public:
  explicit TensorMemoryKernel(const Problem &problem)
      : MatmulKernel(problem, (kProductWarp + 1) * kLanes, /*usesTma=*/true),
        slots(scratch + tiling.getBarrierOffset(), tiling.stages),
        buffers(scratch + (tiling.getBarrierOffset() +
                           BarrierRing::getBytes(tiling.stages)),
                kTotalsBuffers) {
    Pointer handle =
        scratch + (tiling.getBarrierOffset() +
                   BarrierRing::getBytes(tiling.stages + kTotalsBuffers));
    Expr size =
        Expr::getConstant(builder, builder.getI32Type(), kTensorColumns);
    emitIf(isEqual(thread, 0), [&] {
      slots.initialize(1, 1);
      buffers.initialize(1, kStoreWarps * kLanes);
    });
    emitIf(isEqual(warp, kProductWarp), [&] {
      NVVM::Tcgen05AllocOp::create(builder, handle.getAddress(), size);
      NVVM::Tcgen05RelinquishAllocPermitOp::create(builder);
    });
    syncBlock();
    memory = handle.load(builder.getI32Type());

    emitIf(isEqual(thread, kLoadWarp * kLanes),
           [&] { forEachTile(&TensorMemoryKernel::loadTile); });
    emitIf(isEqual(thread, kProductWarp * kLanes),
           [&] { forEachTile(&TensorMemoryKernel::multiplyTile); });
    emitIf(warp < kStoreWarps,
           [&] { forEachTile(&TensorMemoryKernel::storeTile); });

    syncBlock();
    emitIf(isEqual(warp, kProductWarp), [&] {
      NVVM::Tcgen05DeallocOp::create(builder, locateColumn(getIndex(0)), size);
    });
  }

private:
  /// How many tiles and how many steps the block has had before.
  struct Iteration {
    Expr tile, step;
  };

  void fenceBeforeSync() {
    NVVM::Tcgen05FenceOp::create(builder,
                                 NVVM::Tcgen05FenceKind::BEFORE_THREAD_SYNC);
  }
  void fenceAfterSync() {
    NVVM::Tcgen05FenceOp::create(builder,
                                 NVVM::Tcgen05FenceKind::AFTER_THREAD_SYNC);
  }
  void syncBlock() {
    fenceBeforeSync();
    syncWarp();
    NVVM::Barrier0Op::create(builder);
    fenceAfterSync();
  }

  /// An address has its lane in the upper half.
  Value locateColumn(Expr offset) {
    return LLVM::IntToPtrOp::create(
        builder, builder.getType<LLVM::LLVMPointerType>(kTensorSpace),
        Value(memory + offset.toInt(32)));
  }
  Pointer getSlot(Expr iteration) {
    return scratch + slots.getBuffer(iteration) * tiling.slotBytes;
  }

  /// Every role walks the same tiles.
  void forEachTile(void (TensorMemoryKernel::*role)(const Tile &, Iteration)) {
    Expr blocks =
        Expr(builder, NVVM::GridDimXOp::create(builder, builder.getI32Type()))
            .to(tile.getType());
    emitLoop(0, ceilDiv(tileCount - tile, blocks), 1, Exprs(2, getIndex(0)),
             [&](Expr round, const Exprs &iterations) {
               Tile own = locate(tile + round * blocks);
               auto run = [&] {
                 (this->*role)(own, {iterations[0], iterations[1]});
                 return Exprs{iterations[0] + 1,
                              iterations[1] + (own.endStep - own.beginStep)};
               };
               return emitIf(own.hasRows(), run, [&] { return iterations; });
             });
  }

  void loadTile(const Tile &tile, Iteration first) {
    emitLoop(tile.beginStep, tile.endStep, 1, [&](Expr step) {
      Expr iteration = first.step + (step - tile.beginStep);
      slots.awaitFree(iteration);
      fetchInBulk(tile, step, getSlot(iteration), slots.getFilled(iteration));
    });
  }

  void multiplyStep(Expr iteration, Expr totals, Expr adds) {
    // Each slot's scales have columns of their own, since a copy is not ordered
    // after the products before it.
    Pointer slot = getSlot(iteration);
    int64_t tiles = tiling.scales.bytes / kScaleTileBytes;
    Expr firstScales =
        slots.getBuffer(iteration) * (2 * tiles * kScaleTileColumns) +
        kTotalsBuffers * tiling.rows;
    auto locateScales = [&](int64_t operand, int64_t index) {
      return locateColumn(firstScales +
                          (operand * tiles + index) * kScaleTileColumns);
    };
    for (auto [operand, part] :
         llvm::enumerate(std::array{tiling.scales, tiling.activationScales}))
      for (int64_t i = 0; i < tiles; ++i)
        NVVM::Tcgen05CpOp::create(
            builder, NVVM::Tcgen05CpShape::SHAPE_32x128b,
            NVVM::CTAGroupKind::CTA_1, NVVM::Tcgen05CpMulticast::WARPX4,
            /*srcFormat=*/nullptr, locateScales(operand, i),
            describeOperand(slot + (part.offset + i * kScaleTileBytes),
                            /*isSwizzled=*/false));

    int64_t instructions = mma.layout.step / mma.getDepth();
    for (int64_t i = 0; i < instructions; ++i) {
      int64_t offset = i * kAtomBytes / instructions,
              scales = i * mma.getScalesPerInstruction() / 4;
      NVVM::Tcgen05MMABlockScaleOp::create(
          builder, *NVVM::symbolizeMMABlockScaleKind(mma.getKind()),
          NVVM::CTAGroupKind::CTA_1,
          mma.weights.getRowBlockSize() == 16
              ? NVVM::Tcgen05MMABlockScale::BLOCK16
              : NVVM::Tcgen05MMABlockScale::BLOCK32,
          NVVM::Tcgen05MMACollectorOp::DISCARD, locateColumn(totals),
          describeOperand(slot + (tiling.data.offset + offset),
                          /*isSwizzled=*/true),
          describeOperand(slot + offset, /*isSwizzled=*/true),
          memory.like(describeInstruction(tiling, i)),
          i > 0 ? adds.like(1) : adds, locateScales(0, scales),
          locateScales(1, scales));
    }
  }

  void multiplyTile(const Tile &tile, Iteration first) {
    buffers.awaitFree(first.tile);
    emitLoop(tile.beginStep, tile.endStep, 1, [&](Expr step) {
      Expr iteration = first.step + (step - tile.beginStep);
      slots.awaitFilled(iteration);
      fenceAfterSync();
      multiplyStep(iteration, buffers.getBuffer(first.tile) * tiling.rows,
                   tile.beginStep < step);
      slots.getReleased(iteration).arriveAfterProducts();
    });
    buffers.getFilled(first.tile).arriveAfterProducts();
  }

  void storeTile(const Tile &tile, Iteration iteration) {
    Expr column = tile.firstPanel * mma.layout.columns + thread;
    Expr factor = getFactor(tile, column);
    Expr totals =
        (warp * kLanes << 16) + buffers.getBuffer(iteration.tile) * tiling.rows;
    buffers.awaitFilled(iteration.tile);
    fenceAfterSync();
    Expr skipped =
        (tile.beginRow - tile.firstRow) / kRowsPerLoad * kRowsPerLoad;
    emitLoop(
        skipped, tile.endRow - tile.firstRow, kRowsPerLoad, [&](Expr first) {
          syncWarp();
          // This is inline PTX, since nothing ties `nvvm.tcgen05.wait` to the
          // load's results, and LLVM moves them ahead of it.
          Exprs run =
              emitInlinePtx(builder, kRowsPerLoad,
                            "tcgen05.ld.sync.aligned.32x32b.x8.b32 "
                            "{$0, $1, $2, $3, $4, $5, $6, $7}, [$8];\n"
                            "tcgen05.wait::ld.sync.aligned;",
                            Value(memory + (totals + first).toInt(32)), {"r"});
          for (int64_t i = 0; i < kRowsPerLoad; ++i) {
            Expr row = tile.firstRow + first + i;
            // With no step, nothing has written the totals.
            emitIf((tile.beginRow <= row) & (row < tile.endRow) &
                       (column < columns),
                   [&] {
                     store(tile, row, column, select(0 < depth, run[i], 0),
                           factor);
                   });
          }
        });
    fenceBeforeSync();
    buffers.getReleased(iteration.tile).arrive();
  }

  BarrierRing slots, buffers;
  /// The address of the block's tensor memory.
  Expr memory;
};
} // namespace

MatmulResults
nvvm::launchTensorMemoryKernel(KernelLibrary &library,
                               const MatmulKernel::Problem &problem) {
  return TensorMemoryKernel(problem).launchTiles(
      library,
      min(problem.grid.countTiles(), problem.tiling.mma.chip.multiprocessors));
}
