//===- Engines.h - Tensor cores that sum in registers -----------*- C++ -*-===//
//
// A thread's sums are indexed [fragment, run of 8 rows, 4]. Of those four, the
// first two are for column `lane / 4` of the fragment and the others for the
// one 8 further on. Each two are for row `lane % 4 * 2` of the run and the
// next.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_LIB_TARGET_NVVM_KERNEL_ENGINES_H
#define FPQ_LIB_TARGET_NVVM_KERNEL_ENGINES_H

#include "Schedules.h"

namespace mlir::fpq::nvvm {

/// A run of a step's instructions.
struct Product {
  const Tiling &tiling;
  /// The step's activations, in shared memory.
  Pointer activations;
  Expr lane;
  /// The run's first instruction, counted from the start of the step.
  int64_t first;
  /// For each instruction, four registers for each fragment.
  SmallVector<Exprs> weights;
  /// For a block-scaled product, words of a step's scales: for each fragment,
  /// and for each four runs of rows, of which each lane of a quad has one.
  ArrayRef<Exprs> weightScales, activationScales;

  /// Returns `sums`, or zeros if that is empty, plus the products.
  Exprs addTo(ArrayRef<Expr> sums) const;
};

} // namespace mlir::fpq::nvvm

#endif // FPQ_LIB_TARGET_NVVM_KERNEL_ENGINES_H
