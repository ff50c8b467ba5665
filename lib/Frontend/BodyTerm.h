//===- BodyTerm.h - Part of a linalg body -----------------------*- C++ -*-===//

#ifndef FPQ_LIB_FRONTEND_BODYTERM_H
#define FPQ_LIB_FRONTEND_BODYTERM_H

#include "fpq/Builder/Tensors.h"

#include <set>

namespace mlir::fpq {

/// A value in a linalg body, with the ops and the loops that it depends on.
struct BodyTerm {
  BodyTerm(linalg::LinalgOp op, Value value);

  /// Builds the tensor of its values over the loops in `order`, which have
  /// `sizes`. If there is a `block`, its inputs are indexed by that in place of
  /// a loop, and the tensor has one value for each block.
  Value emit(ImplicitLocOpBuilder &builder, ArrayRef<unsigned> order,
             ArrayRef<OpFoldResult> sizes,
             AffineBinaryOpExpr block = nullptr) const;
  /// The same, with the sizes of those loops.
  Value emit(ImplicitLocOpBuilder &builder, ArrayRef<unsigned> order) const;
  /// Builds a tensor that the op could read in its place.
  IndexedTensor hoist(ImplicitLocOpBuilder &builder) const;

  mutable linalg::LinalgOp op;
  Value value;
  SmallVector<OpOperand *> inputs;
  DenseSet<Operation *> ops;
  std::set<unsigned> loops;
  /// Whether it can be computed apart from the op.
  bool isSimple = true;

private:
  /// Builds a copy of the ops. `order` renames the loops.
  Value emitMapOf(ImplicitLocOpBuilder &builder, ArrayRef<OpFoldResult> sizes,
                  ArrayRef<unsigned> order,
                  function_ref<AffineMap(OpOperand *)> getMap) const;
};

/// Returns the tensor or the number that `value`, in a linalg body, is an
/// element of. Any other value is returned as it is.
Value getMatchingInput(Value value);

/// Returns the value that computes the elements of `value`, past the ops that
/// only move them. It may be a scalar in a linalg body.
Value skipMoves(Value value);

} // namespace mlir::fpq

#endif // FPQ_LIB_FRONTEND_BODYTERM_H
