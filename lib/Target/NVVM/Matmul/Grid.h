//===- Grid.h - A matmul's tiles --------------------------------*- C++ -*-===//

#ifndef FPQ_LIB_TARGET_NVVM_MATMUL_GRID_H
#define FPQ_LIB_TARGET_NVVM_MATMUL_GRID_H

#include "../Parts/Tiling.h"
#include "Operands.h"

namespace mlir::fpq::nvvm {

/// How one schedule cuts a matmul into tiles. The host computes it.
struct Grid {
  /// There are no tiles unless the schedule `isChosen`. `splits` may be 0, to
  /// leave it to the sizes.
  Grid(const MatmulOperands &operands, const Tiling &tiling, Expr isChosen,
       int64_t splits);

  Expr rowTiles, columnTiles, splits, stepsPerSplit;
  /// The most splits that any card makes.
  Expr maxSplits;
  Expr blocks;
  /// For a grouped matmul, the matrix, first row and length of each run of
  /// rows. For any other, how many runs a matrix has.
  Value runs;
};

/// A run of one matrix's rows, some panels of columns, and a range of steps
/// along K. All fields are i32.
struct Tile {
  Expr matrix, firstPanel, beginStep, endStep;
  /// It stores rows [beginRow, endRow), and computes those from `firstRow` on.
  Expr firstRow, beginRow, endRow;
  /// The tiles with one `number` split the same results' K.
  Expr number, split;

  Expr hasRows() const { return beginRow < endRow; }
};

/// A grid, in its kernel.
class TileLocator {
public:
  TileLocator(DeviceKernel &kernel, const MatmulOperands &operands,
              const Tiling &tiling, const Grid &grid);

  /// The blocks of a cluster have adjacent indices.
  Tile locate(Expr index) const;
  Expr countTiles() const { return rowTiles * columnTiles * splits; }

  Expr splits;

private:
  const Tiling &tiling;
  Expr rowTiles, columnTiles, steps, stepsPerSplit, matrixRows, runsPerMatrix;
  Pointer runs;
};

} // namespace mlir::fpq::nvvm

#endif // FPQ_LIB_TARGET_NVVM_MATMUL_GRID_H
