//===- MatmulKernel.h - What every matmul kernel does -----------*- C++ -*-===//
//
// A tile is a run of one matrix's rows, some panels of columns, and a range of
// steps along K. If tiles would be too few to fill the chip, K is split among
// them. They then store partial sums, which a second kernel adds in order.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_LIB_TARGET_NVVM_MATMUL_MATMULKERNEL_H
#define FPQ_LIB_TARGET_NVVM_MATMUL_MATMULKERNEL_H

#include "../Parts/Parts.h"
#include "Operands.h"
#include "fpq/Kernel/Epilogue.h"

namespace mlir::fpq::nvvm {

/// How one schedule cuts a matmul into tiles. The host computes it.
struct Grid {
  /// There are no tiles unless the schedule `isChosen`. `splits` may be 0, to
  /// leave it to the sizes.
  Grid(const MatmulOperands &operands, const Tiling &tiling, Expr isChosen,
       int64_t splits);

  Expr countTiles() const { return rowTiles * columnTiles * splits; }

  Expr rowTiles, columnTiles, splits, stepsPerSplit;
  /// For a grouped matmul, the matrix, first row and length of each run of
  /// rows. For any other, how many runs a matrix has.
  Value runs;
};

/// Where a matmul's kernels leave their sums.
struct MatmulResults {
  Value result, partialSums;
};

class MatmulKernel : public DeviceKernel {
public:
  struct Problem {
    ImplicitLocOpBuilder &caller;
    const MatmulOperands &operands;
    Tiling tiling;
    MmaEngine engine;
    const Grid &grid;
    const Epilogue &epilogue;
    MatmulResults results;
  };

  MatmulKernel(const Problem &problem, int64_t threads, bool usesTma);
  MatmulResults launchTiles(KernelLibrary &library, Expr blocks);

protected:
  struct Tile {
    Expr matrix, firstPanel, split, beginStep, endStep;
    /// It stores rows [beginRow, endRow), and computes those from `firstRow`
    /// on.
    Expr firstRow, beginRow, endRow;

    Expr hasRows() const { return beginRow < endRow; }
  };
  /// A run of bytes that goes from global memory to its place in a slot.
  struct Copy {
    Pointer source;
    int64_t offset, bytes;
  };

  Tile locate(Expr index);
  /// Returns a step's copies, except for the activations and their f32 scales.
  SmallVector<Copy> getCopies(const Tile &tile, Expr step);
  /// Starts TMA on those, and on the rows. One thread calls this.
  void fetchInBulk(const Tile &tile, Expr step, Pointer slot, MBarrier filled);
  /// Has `count` threads copy the rows' f32 scales. This is the `index`-th.
  void fetchRowScales(const Tile &tile, Expr step, Pointer slot, Expr index,
                      int64_t count);
  /// Calls `body` on the items below `size` that belong to one of `count`
  /// threads.
  static void distribute(int64_t size, Expr index, int64_t count,
                         function_ref<void(Expr)> body);

  /// Returns the product of the scales that a column's totals still lack.
  Expr getFactor(const Tile &tile, Expr column);
  void store(const Tile &tile, Expr row, Expr column, Expr total, Expr factor);

  const Tiling &tiling;
  const MmaConfig &mma;
  Expr rows, columns, depth, tileCount;
  /// The activations' rows, unless they are read through a tensor map.
  Pointer activations;
  Expr rowBytes;

private:
  /// Returns a panel's place among all. One past the last stands for the last.
  Expr getPanel(const Tile &tile, int64_t index);

  const Epilogue &epilogue;
  Expr activationMap, weightMap;
  Pointer activationScales, activationGlobal, runs, partialSums;
  Parts<Pointer> weights;
  Expr matrixRows, runsPerMatrix, rowTiles, splits, stepsPerSplit;
  Epilogue::Destination target;
};

/// Each builds and launches a kernel around one kind of main loop.
using KernelLauncher = MatmulResults(KernelLibrary &library,
                                     const MatmulKernel::Problem &problem);
KernelLauncher launchMultistageKernel, launchWarpSpecializedKernel,
    launchTensorMemoryKernel;

/// Adds up the partial sums if there are `splits` above 1, and returns the
/// result.
Value launchSumOfSplits(ImplicitLocOpBuilder &caller, KernelLibrary &library,
                        const MatmulOperands &operands,
                        const Epilogue &epilogue, MatmulResults results,
                        Expr splits);

} // namespace mlir::fpq::nvvm

#endif // FPQ_LIB_TARGET_NVVM_MATMUL_MATMULKERNEL_H
