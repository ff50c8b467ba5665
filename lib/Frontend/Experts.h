//===- Experts.h - Rows sorted by their experts -----------------*- C++ -*-===//

#ifndef FPQ_LIB_FRONTEND_EXPERTS_H
#define FPQ_LIB_FRONTEND_EXPERTS_H

#include "Constants/View.h"

namespace mlir::fpq {

/// Sorts rows by the slice of a stack that each is multiplied by, as
/// `fpq.grouped_matmul` takes them.
class Routing {
public:
  /// Each of the `indices`, in row-major order, is for `rowsPerIndex` rows. One
  /// that is not below `experts` is an error at run time.
  Routing(ImplicitLocOpBuilder &builder, Value indices, int64_t experts,
          Expr rowsPerIndex);

  Value sort(Value matrix) const;
  /// Returns the matrix `init` plus the product of the sorted `rows`.
  Value multiply(Value rows, Value stack, Value init) const;

private:
  /// In a linalg body, returns the element of `matrix` that `places` moves
  /// here.
  Expr readMoved(Value matrix, Value places) const;

  ImplicitLocOpBuilder &builder;
  Expr rowsPerIndex;
  Value groupSizes;
  /// Where each index goes, and where it comes from. Both are null for one
  /// index.
  Value positions, order;
};

/// Returns the contractions from whose results the index of `selection` is
/// computed, with no other in between.
SmallVector<Operation *> findRouters(const Selection &selection);

} // namespace mlir::fpq

#endif // FPQ_LIB_FRONTEND_EXPERTS_H
