//===- MatmulKernel.h - What every matmul kernel does -----------*- C++ -*-===//
//
// If tiles would be too few to fill the chip, K is split among them. They then
// store partial sums, and the last to finish adds those in a fixed order.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_LIB_TARGET_NVVM_MATMUL_MATMULKERNEL_H
#define FPQ_LIB_TARGET_NVVM_MATMUL_MATMULKERNEL_H

#include "../Parts/Parts.h"
#include "Grid.h"
#include "fpq/Kernel/Epilogue.h"

namespace mlir::fpq::nvvm {

class MatmulKernel : public DeviceKernel {
public:
  struct Problem {
    ImplicitLocOpBuilder &caller;
    const MatmulOperands &operands;
    Tiling tiling;
    MmaEngine engine;
    const Grid &grid;
    const Epilogue &epilogue;
    Value result;
  };

  /// Returns the new value of the result.
  Value launchTiles(KernelLibrary &library) {
    return launchBlocks(library, blocks, tiling.getSharedBytes())[0];
  }

protected:
  /// The block's consumers come first, and then `helpers` more threads.
  MatmulKernel(const Problem &problem, int64_t helpers);

  /// A run of bytes that goes from global memory to its place in a slot.
  struct Copy {
    /// The run is entry `index` of those from `first` on.
    Pointer first;
    Expr index;
    int64_t offset, bytes;

    Pointer getSource(Expr skipped) const {
      return first + skipped + index.toIndex() * bytes;
    }
  };
  /// Returns a panel's place among all. One past the last stands for the last.
  Expr getPanel(const Tile &tile, int64_t index);
  /// Returns a step's copies, except for what has rows in swizzle atoms, and
  /// for the activations' f32 scales.
  SmallVector<Copy> getCopies(const Tile &tile, Expr step);
  /// Has `count` threads copy the rows' f32 scales. This is the `index`-th.
  void fetchRowScales(const Tile &tile, Expr step, Pointer slot, Expr index,
                      int64_t count);

  /// Has the consumers store the tile. `stage` writes the totals of
  /// `getStagedRows()` rows, from the tile's row `first` on, to `target`.
  void finish(const Tile &tile,
              function_ref<void(Pointer target, Expr first)> stage);

  const Tiling &tiling;
  const MmaConfig &mma;
  const int64_t consumers;
  TileLocator locator;
  Expr rows, columns, depth;

private:
  /// Gives a thread's run of totals in a row of the tile.
  using RunReader = function_ref<Exprs(Expr row)>;
  /// A scale as two factors: one joins the weights' scales, and the other
  /// multiplies a total after them.
  struct SplitScale {
    Expr early, late;
  };

  /// A thread stores a run of `runLength` columns in every so many rows.
  int64_t getRowsPerPass() const {
    return consumers * runLength / tiling.getColumns();
  }
  Expr getOwnRow() { return thread / (tiling.getColumns() / runLength); }
  Expr getOwnColumn() { return thread * runLength % tiling.getColumns(); }
  /// Returns the product of the weights' scales that a column's totals lack.
  Expr getFactor(const Tile &tile, Expr column);
  SplitScale splitActivationGlobal();
  Pointer locatePartialSums(const Tile &tile, Expr split, Expr row);
  Exprs addPartialSums(const Tile &tile, Expr row);
  /// Stores the tile's rows [begin, end), loading for `batch` of them at once.
  void storeRows(const Tile &tile, Expr begin, Expr end, int64_t batch,
                 RunReader read);

  const Epilogue &epilogue;
  Expr blocks;
  int64_t runLength;
  Pointer activationScales, activationGlobal, partialSums, counters;
  Parts<Pointer> weights;
  Epilogue::Destination target;
};

/// Each builds and launches a kernel around one kind of main loop.
using KernelLauncher = Value(KernelLibrary &library,
                             const MatmulKernel::Problem &problem);
KernelLauncher launchMultistageKernel, launchWarpSpecializedKernel,
    launchBlockScaledKernel, launchDecodingKernel;

} // namespace mlir::fpq::nvvm

#endif // FPQ_LIB_TARGET_NVVM_MATMUL_MATMULKERNEL_H
