//===- RegisterTile.h - The inner loops -------------------------*- C++ -*-===//

#ifndef FPQ_LIB_TARGET_CPU_PARTS_REGISTERTILE_H
#define FPQ_LIB_TARGET_CPU_PARTS_REGISTERTILE_H

#include "WeightSources.h"

namespace mlir::fpq::cpu {

/// A few rows of activations, which meet a panel's weights in registers.
struct RegisterTile {
  const Microkernel &micro;
  /// The first row's record for step 0, and the distance to its next one.
  Pointer records;
  Expr stride;

  /// Adds steps [begin, end) to `totals`, which has the weights' vectors for
  /// each of the tile's rows.
  Exprs accumulate(const WeightSource &weights, Expr begin, Expr end,
                   ArrayRef<Expr> totals) const;

  /// The same with no other scales than those that the scaler applies.
  Exprs addSteps(const WeightSource &weights, Expr begin, Expr end,
                 ArrayRef<Expr> totals) const;

  ActivationRecord getRecord(int64_t row, Expr step) const {
    return micro.getRecord(records + step * stride +
                           row * micro.getRecordBytes());
  }

  /// Adds `count` groups of a step to its `sums`, in straight code.
  Exprs addGroups(const WeightSource &weights, Expr step, Expr firstGroup,
                  int64_t count, const StepScales &scales,
                  ArrayRef<ActivationRecord> rows, Exprs sums) const;
};

} // namespace mlir::fpq::cpu

#endif // FPQ_LIB_TARGET_CPU_PARTS_REGISTERTILE_H
