//===- MatmulKernel.h - The outer loops -------------------------*- C++ -*-===//

#ifndef FPQ_LIB_CONVERSION_FPQTOCPU_KERNEL_MATMULKERNEL_H
#define FPQ_LIB_CONVERSION_FPQTOCPU_KERNEL_MATMULKERNEL_H

#include "KernelFunction.h"
#include "KernelPlan.h"

namespace mlir::fpq::cpu {

/// What a matmul kernel is specialized on, beside its plan.
struct MatmulSignature {
  Type resultType;
  /// Whether the products are added to what the result holds.
  bool accumulates;
  /// M, which may be dynamic.
  int64_t rows;
};

/// The sizes that a matmul kernel takes, in this order.
struct MatmulSizes {
  Expr rows;
  Expr columns;
  Expr depth;
};

/// Builds the kernel. A tile is one panel of columns, for one block of rows of
/// one matrix. It takes the activation records, the weight's packed parts, the
/// sizes and the result.
func::FuncOp buildMatmulKernel(Location loc, const KernelPlan &plan,
                               MatmulSignature signature);

/// Returns the number of tiles in each matrix.
Expr countTiles(const KernelPlan &plan, const MatmulSizes &sizes);
int64_t getScratchBytes(const KernelPlan &plan);

} // namespace mlir::fpq::cpu

#endif // FPQ_LIB_CONVERSION_FPQTOCPU_KERNEL_MATMULKERNEL_H
