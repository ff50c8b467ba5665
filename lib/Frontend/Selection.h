//===- Selection.h - Slices that are chosen at run time ---------*- C++ -*-===//

#ifndef FPQ_LIB_FRONTEND_SELECTION_H
#define FPQ_LIB_FRONTEND_SELECTION_H

#include "fpq/Builder/Tensors.h"

namespace mlir::fpq {

/// An op that copies slices of a `table`, chosen by one index that is computed
/// at run time: an embedding lookup, a gather of experts, or a loop's slice of
/// stacked layers.
struct Selection {
  static std::optional<Selection> match(Operation *op);

  /// Returns whether the result is `table[index[i...], j]`, as `fpq.gather` is.
  bool isLookup() const;
  /// Builds the tensor of the indices, over the result's dimensions `dims`.
  Value emitIndices(ImplicitLocOpBuilder &builder,
                    ArrayRef<unsigned> dims) const;

  /// What a dimension of the result runs along, if not a dimension of the
  /// table.
  static constexpr int64_t kIndices = -1, kNothing = -2;

  Operation *op;
  Value table;
  /// The table's dimension that is indexed, and the index, which may be in the
  /// op's body.
  int64_t dim;
  Value index;
  /// For each dimension of the result.
  SmallVector<int64_t> sources = {};
};

/// Returns the selections under `root` that are lookups, in order.
SmallVector<Selection> findLookups(Operation *root);

/// Replaces a lookup with an `fpq.gather`, and erases what only it used.
Operation *replaceWithGather(RewriterBase &rewriter, const Selection &lookup,
                             Value quantizedTable);

} // namespace mlir::fpq

#endif // FPQ_LIB_FRONTEND_SELECTION_H
