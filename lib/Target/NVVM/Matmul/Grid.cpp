//===- Grid.cpp - A matmul's tiles ----------------------------------------===//

#include "Grid.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;

/// A shorter range would spend its time filling the pipeline.
static constexpr int64_t kMinStepsPerSplit = 4;
/// Tiles run in bands of this many along M, so that those which run together
/// share both operands in L2.
static constexpr int64_t kBandHeight = 8;

/// Returns the `index`-th run of a group's rows. Past the last, it is empty.
static RowGroup getRun(RowGroup group, Expr index, const Tiling &tiling) {
  Expr end = group.first + group.count;
  Expr start = group.first - group.first % tiling.getRowAlignment() +
               index * tiling.rows;
  Expr first = min(max(start, group.first), end);
  return {group.expert, first, min(start + tiling.rows, end) - first};
}

/// The group sizes are on the device, so a kernel checks them and lists the
/// runs. In the matmul's own kernel, an assertion would serialize `wgmma`.
static Value listRuns(GroupedMatmulOp op, const Tiling &tiling, Expr count) {
  ImplicitLocOpBuilder &builder = count.getBuilder();
  return emitGenerate(
      builder, {toSize(count), builder.getIndexAttr(RowGroup::kFields.size())},
      count.getType(), [&](const Exprs &entry) {
        auto visit = [&](RowGroup group, const Exprs &state) {
          Expr skipped = state[0], value = state[1];
          Expr runs =
              ceilDiv(group.first % tiling.getRowAlignment() + group.count,
                      tiling.rows);
          runs = select(isEqual(group.count, 0), 0, runs);
          RowGroup run = getRun(group, entry[0] - skipped, tiling);
          for (auto [index, field] : llvm::enumerate(RowGroup::kFields))
            value =
                select((entry[0] - skipped < runs) & isEqual(entry[1], index),
                       run.*field, value);
          return Exprs{skipped + runs, value};
        };
        return emitForEachGroup(builder, op, Exprs(2, count.like(0)), visit)[1];
      });
}

Grid::Grid(const MatmulOperands &operands, const Tiling &tiling, Expr isChosen,
           int64_t forcedSplits) {
  int64_t cluster = tiling.getClusterSize();
  columnTiles =
      ceilDiv(operands.columns, tiling.getColumns() * cluster) * cluster;
  // Groups that start amid a tile may each need one more.
  if (operands.grouped) {
    rowTiles =
        min(operands.matrices, operands.rows) + operands.rows / tiling.rows;
    rowTiles = select(isChosen, max(rowTiles, 1), 0);
    runs = listRuns(operands.grouped, tiling, rowTiles);
  } else {
    Expr isRagged = (1 < operands.matrices) &
                    (0 < operands.matrixRows % tiling.getRowAlignment());
    Expr perMatrix = ceilDiv(operands.matrixRows, tiling.rows) +
                     isRagged.to(columnTiles.getType());
    rowTiles = select(isChosen, operands.matrices * perMatrix, 0);
    runs = perMatrix;
  }

  Expr tiles = rowTiles * columnTiles;
  Expr steps = ceilDiv(operands.depth, tiling.mma.layout.step);
  auto chooseSplits = [&](Expr multiprocessors) {
    if (forcedSplits > 0)
      return max(min(steps, forcedSplits), 1);
    return max(
        min(multiprocessors * tiling.countResidentBlocks() / max(tiles, 1),
            steps / kMinStepsPerSplit),
        1);
  };
  Expr multiprocessors =
      tiles.make<MultiprocessorsOp>(tiling.mma.chip.multiprocessors);
  maxSplits = chooseSplits(tiles.like(kMaxMultiprocessors));
  splits = maxSplits;
  if (!isOneInteger(Value(maxSplits)))
    splits = min(chooseSplits(multiprocessors), maxSplits);
  stepsPerSplit = max(ceilDiv(steps, splits), 1);
  if (!isOneInteger(Value(maxSplits)))
    splits = max(ceilDiv(steps, stepsPerSplit), 1);

  blocks = tiles * splits;
  assertFitsInt(blocks, "the matmul's grid");
  if (tiling.isPersistent)
    blocks = min(blocks, max(multiprocessors / cluster, 1) * cluster);
}

TileLocator::TileLocator(DeviceKernel &kernel, const MatmulOperands &operands,
                         const Tiling &tiling, const Grid &grid)
    : splits(kernel.addInt(grid.splits)), tiling(tiling),
      rowTiles(kernel.addInt(max(grid.rowTiles, 1))),
      columnTiles(
          kernel.addInt(max(grid.columnTiles, tiling.getClusterSize()))),
      steps(kernel.addInt(ceilDiv(operands.depth, tiling.mma.layout.step))),
      stepsPerSplit(kernel.addInt(grid.stepsPerSplit)) {
  if (operands.grouped) {
    runs = kernel.addInput(grid.runs);
  } else {
    runsPerMatrix = kernel.addInt(grid.runs);
    matrixRows = kernel.addInt(operands.matrixRows);
  }
}

Tile TileLocator::locate(Expr index) const {
  int64_t cluster = tiling.getClusterSize();
  Expr split = index / cluster % splits, place = index / cluster / splits;
  Expr bandSize = min(rowTiles, kBandHeight) * (columnTiles / cluster);
  Expr top = place / bandSize * kBandHeight, inBand = place % bandSize;
  Expr height = max(min(rowTiles - top, kBandHeight), 1);
  Expr rowTile = top + inBand % height;
  Expr columnTile = inBand / height * cluster + index % cluster;

  RowGroup run;
  if (runs.getAddress()) {
    run = RowGroup::load(runs, rowTile.toIndex());
    for (auto field : RowGroup::kFields)
      run.*field = (run.*field).toInt(32);
  } else {
    Expr matrix = rowTile / max(runsPerMatrix, 1);
    run = getRun({matrix, matrix * matrixRows, matrixRows},
                 rowTile - matrix * runsPerMatrix, tiling);
  }
  return {run.expert,
          columnTile * tiling.panels,
          split * stepsPerSplit,
          min((split + 1) * stepsPerSplit, steps),
          run.first - run.first % tiling.getRowAlignment(),
          run.first,
          run.first + run.count,
          rowTile * columnTiles + columnTile,
          split};
}
