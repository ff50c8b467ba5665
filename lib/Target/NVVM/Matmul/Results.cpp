//===- Results.cpp - From a tile's totals to its results ------------------===//
//
// Totals pass through shared memory, so that a thread has adjacent columns, and
// its accesses to global memory are as wide as N allows.
//
//===----------------------------------------------------------------------===//

#include "MatmulKernel.h"
#include "fpq/Builder/Codec.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;

/// So many loads from global memory are in flight before a thread needs one.
static constexpr int64_t kLoadsInFlight = 4;

Expr MatmulKernel::getFactor(const Tile &tile, Expr column) {
  Type f32 = builder.getF32Type();
  Expr factor = getFloat(1), matrix = tile.matrix.toIndex();
  if (tiling.weightScaling == Scaling::Result) {
    const Element &scale = *mma.weights.getScale();
    Expr padded = ceilDiv(columns, mma.layout.columns) * mma.layout.columns;
    Expr entry = matrix * padded.toIndex() + column.toIndex();
    factor = emitDecode(scale,
                        (weights.scales + entry * (scale.getBitWidth() / 8))
                            .load(builder.getIntegerType(scale.getBitWidth())));
  }
  if (mma.weights.hasGlobalScale())
    factor = mma.weights.applyGlobal(
        factor,
        (weights.global + matrix * (mma.weights.hasGlobalPerMatrix() ? 4 : 0))
            .load(f32));
  return factor;
}

MatmulKernel::SplitScale MatmulKernel::splitActivationGlobal() {
  Expr one = getFloat(1);
  if (!activationGlobal.getAddress())
    return {one, one};
  // A scale above 1 goes in last. Its product with the weights' factor could
  // overflow, which would make a sum of zero NaN.
  Expr scale = mma.activations.applyGlobal(
      one, activationGlobal.load(builder.getF32Type()));
  Expr grows = one < scale;
  return {select(grows, one, scale), select(grows, scale, one)};
}

void MatmulKernel::storeRows(const Tile &tile, Expr begin, Expr end,
                             int64_t batch, RunReader read) {
  Expr column = tile.firstPanel * mma.layout.columns + getOwnColumn();
  bool hasRowScales =
      mma.activationScaling == Scaling::Result && activationScales.getAddress();
  int64_t stride = getRowsPerPass();
  emitIf(column < columns, [&] {
    SplitScale global = splitActivationGlobal();
    Exprs factors = llvm::map_to_vector(llvm::seq(runLength), [&](int64_t i) {
      return getFactor(tile, column + i) * global.early;
    });
    emitLoop(begin + getOwnRow(), end, stride * batch, [&](Expr first) {
      auto getRow = [&](int64_t i) {
        return (tile.firstRow + min(first + i * stride, end - 1)).toIndex();
      };
      SmallVector<Epilogue::RunInputs, kLoadsInFlight> inputs;
      Exprs rowScales;
      for (int64_t i = 0; i < batch; ++i) {
        inputs.push_back(
            epilogue.loadRun(target, getRow(i), column.toIndex(), runLength));
        rowScales.push_back(
            hasRowScales
                ? (activationScales + getRow(i) * 4).load(builder.getF32Type())
                : global.late);
      }
      for (int64_t i = 0; i < batch; ++i)
        emitIf(first + i * stride < end, [&] {
          Exprs sums = read(first + i * stride);
          // A row with no elements may have no scale.
          for (auto [sum, factor] : llvm::zip_equal(sums, factors))
            sum = sum * factor * select(0 < depth, rowScales[i], 1);
          epilogue.storeRun(target, getRow(i), column.toIndex(), sums,
                            inputs[i]);
        });
    });
  });
}

Pointer MatmulKernel::locatePartialSums(const Tile &tile, Expr split,
                                        Expr row) {
  int64_t width = tiling.getColumns();
  return partialSums +
         (tile.number * locator.splits + split).toIndex() *
             (tiling.rows * width * 4) +
         (row * width + getOwnColumn()) * 4;
}

Exprs MatmulKernel::addPartialSums(const Tile &tile, Expr row) {
  Expr splits = locator.splits;
  return emitLoop(
      0, splits, kLoadsInFlight, Exprs(runLength, getFloat(0)),
      [&](Expr first, Exprs totals) {
        for (int64_t i = 0; i < kLoadsInFlight; ++i) {
          Exprs sums = locatePartialSums(tile, min(first + i, splits - 1), row)
                           .loadRun(builder.getF32Type(), runLength);
          for (auto [total, sum] : llvm::zip_equal(totals, sums))
            total = select(first + i < splits, total + sum, total);
        }
        return totals;
      });
}

void MatmulKernel::finish(const Tile &tile,
                          function_ref<void(Pointer, Expr)> stage) {
  Pointer staging = scratch + tiling.getStagingOffset();
  int64_t count = tiling.getStagedRows(), stride = getRowsPerPass();
  Expr begin = tile.beginRow - tile.firstRow, end = tile.endRow - tile.firstRow;
  auto storeStaged = [&](Expr first) {
    syncThreads(consumers);
    stage(staging + warp / tiling.columnWarps * tiling.getStagedSetBytes(),
          first);
    syncThreads(consumers);

    // The sets of warps that split K meet here.
    auto read = [&](Expr row) {
      Pointer run = staging + ((row - first) * tiling.getStagedRowBytes() +
                               getOwnColumn() * 4);
      Exprs totals = run.loadRun(builder.getF32Type(), runLength);
      for (int64_t set = 1; set < tiling.depthWarps; ++set) {
        Exprs sums = (run + set * tiling.getStagedSetBytes())
                         .loadRun(builder.getF32Type(), runLength);
        for (auto [total, sum] : llvm::zip_equal(totals, sums))
          total = total + sum;
      }
      return totals;
    };
    Expr from = max(begin, first), to = min(end, first + count);
    emitIf(isEqual(locator.splits, 1), [&] {
      storeRows(tile, from, to,
                std::clamp<int64_t>(count / stride, 1, kLoadsInFlight), read);
    });
    if (partialSums.getAddress())
      emitIf(1 < locator.splits, [&] {
        emitLoop(from + getOwnRow(), to, stride, [&](Expr row) {
          locatePartialSums(tile, tile.split, row).storeRun(read(row));
        });
      });
  };
  if (count == tiling.rows)
    storeStaged(getInt(0));
  else
    emitLoop(begin / count * count, end, count, storeStaged);

  if (!partialSums.getAddress())
    return;
  emitIf(1 < locator.splits, [&] {
    Expr isLast =
        arriveLast(counters + tile.number.toIndex() * 4, locator.splits,
                   scratch + tiling.getMailboxOffset(), consumers);
    emitIf(isLast, [&] {
      storeRows(tile, begin, end, /*batch=*/1,
                [&](Expr row) { return addPartialSums(tile, row); });
    });
  });
}
