//===- Arrangement.h - A tensor with its dimensions regrouped ---*- C++ -*-===//

#ifndef FPQ_LIB_FRONTEND_ARRANGEMENT_H
#define FPQ_LIB_FRONTEND_ARRANGEMENT_H

#include "fpq/Builder/Tensors.h"

namespace mlir::fpq {

/// Regroups a tensor's dimensions in three steps: transpose, collapse, and add
/// a unit dimension for each empty group.
class Arrangement {
public:
  /// For each dimension of the new tensor, `groups` has the old ones it joins.
  Arrangement(ImplicitLocOpBuilder &builder, Value value,
              ArrayRef<ReassociationIndices> groups);
  /// Joins all dimensions but the last.
  static Arrangement asMatrix(ImplicitLocOpBuilder &builder, Value value);

  Value getResult() const { return result; }
  /// Takes a value that is shaped like the result back to the first shape.
  Value undo(Value value) const;

private:
  void plan(ArrayRef<ReassociationIndices> groups, int64_t rank);
  Value collapse(Value value, ArrayRef<ReassociationIndices> groups) const;
  Value expand(Value value, ArrayRef<ReassociationIndices> groups,
               ArrayRef<OpFoldResult> sizes) const;

  ImplicitLocOpBuilder &builder;
  SmallVector<int64_t> permutation;
  SmallVector<ReassociationIndices> collapsing, expanding;
  Value transposed, collapsed, result;
};

} // namespace mlir::fpq

#endif // FPQ_LIB_FRONTEND_ARRANGEMENT_H
