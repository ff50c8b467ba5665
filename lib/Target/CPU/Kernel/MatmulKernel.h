//===- MatmulKernel.h - A generated matmul ----------------------*- C++ -*-===//
//
// A tile is one panel of columns, for one block of rows of one matrix. Summing
// it takes most of the code, so that is a function which kernels of different
// epilogues share.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_LIB_TARGET_CPU_KERNEL_MATMULKERNEL_H
#define FPQ_LIB_TARGET_CPU_KERNEL_MATMULKERNEL_H

#include "KernelPlan.h"
#include "fpq/Kernel/Epilogue.h"
#include "fpq/Kernel/KernelFunction.h"

namespace mlir::fpq::cpu {

/// What the sums of a tile are specialized on, beside their plan.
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
func::FuncOp buildTileSums(Location loc, const KernelPlan &plan,
                           MatmulSignature signature);

/// Builds the kernel, which takes those, what it appends to `operands`, and the
/// result.
func::FuncOp buildMatmulKernel(Location loc, const KernelPlan &plan,
                               func::FuncOp tileSums, const Epilogue &epilogue,
                               SmallVectorImpl<Value> &operands);

/// Returns the most rows that a tile has, for a given K.
Expr getMaxBlockRows(const KernelPlan &plan, Expr depth);
/// Returns the number of tiles in each matrix.
Expr countTiles(const KernelPlan &plan, const MatmulSizes &sizes);
int64_t getScratchBytes(const KernelPlan &plan);

} // namespace mlir::fpq::cpu

#endif // FPQ_LIB_TARGET_CPU_KERNEL_MATMULKERNEL_H
