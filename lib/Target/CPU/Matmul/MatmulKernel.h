//===- MatmulKernel.h - A generated matmul ----------------------*- C++ -*-===//
//
// A tile is one panel of columns, for one block of rows of one matrix. Summing
// it takes most of the code, so that is a function which kernels of different
// epilogues share.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_LIB_TARGET_CPU_MATMUL_MATMULKERNEL_H
#define FPQ_LIB_TARGET_CPU_MATMUL_MATMULKERNEL_H

#include "../Parts/Microkernel.h"
#include "fpq/Kernel/Epilogue.h"

namespace mlir::fpq::cpu {

/// What the sums of a tile are specialized on, beside the microkernel.
struct MatmulSignature {
  /// Whether the matrices are the segments of a grouped matmul.
  bool isGrouped;
  /// M, which may be dynamic.
  int64_t rows;
};

/// The sizes that a matmul kernel takes, in this order.
struct MatmulSizes {
  Expr rows;
  Expr columns;
  Expr depth;
};

/// Builds the function that sums a tile. It takes the activation records, the
/// weight's packed parts, any segments, and the sizes.
func::FuncOp buildTileSums(Location loc, const Microkernel &micro,
                           MatmulSignature signature);

/// Launches the kernel that passes those `inputs` to `tileSums`, and stores its
/// sums. Returns the result.
Value launchMatmul(KernelLibrary &library, const Microkernel &micro,
                   func::FuncOp tileSums, const Epilogue &epilogue,
                   ValueRange inputs, Expr tiles);

/// Returns the most rows that a tile has, for a given K.
Expr getMaxBlockRows(const Microkernel &micro, Expr depth);
/// Returns the number of tiles in each matrix.
Expr countTiles(const Microkernel &micro, const MatmulSizes &sizes);

} // namespace mlir::fpq::cpu

#endif // FPQ_LIB_TARGET_CPU_MATMUL_MATMULKERNEL_H
