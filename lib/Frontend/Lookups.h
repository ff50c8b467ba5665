//===- Lookups.h - Embedding lookups in linalg ------------------*- C++ -*-===//

#ifndef FPQ_LIB_FRONTEND_LOOKUPS_H
#define FPQ_LIB_FRONTEND_LOOKUPS_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::fpq {

/// An op that computes `table[indices[i...], j]`, as frontends write it.
struct Lookup {
  linalg::GenericOp op;
  Value table;

  /// Replaces the op with an `fpq.gather`, and erases what only it used.
  void replaceWithGather(Value quantizedTable) const;
};

SmallVector<Lookup> findLookups(Operation *root);

} // namespace mlir::fpq

#endif // FPQ_LIB_FRONTEND_LOOKUPS_H
