//===- Guards.h - What the run-time checks share ----------------*- C++ -*-===//

#ifndef FPQ_LIB_TRANSFORMS_GUARDS_H
#define FPQ_LIB_TRANSFORMS_GUARDS_H

#include "fpq/Builder/Tensors.h"

namespace mlir::fpq {

bool isRankedArray(Type type);

/// Finds the sizes of tensors and buffers at the ops that first give them.
/// Asked of a later op, a size could fold to what a cast claims it to be, and
/// its check would fold away with it.
class SizeFinder {
public:
  /// Returns nothing unless `value` has a rank.
  Exprs getSizes(ImplicitLocOpBuilder &builder, Value value);

private:
  Value findOrigin(Value value);

  DenseMap<Value, Value> origins;
};

/// Returns whether loops of `loopSizes` have no iteration.
Expr emitIsEmpty(ImplicitLocOpBuilder &builder, ArrayRef<Expr> loopSizes);

/// Returns a signed index as an i128, in which a product of two cannot wrap.
Expr widenIndex(Expr index);

/// The signed bounds of an index, as i128.
struct IndexBounds {
  Expr least, greatest;
};

/// Returns whether `index` takes both of the bounds that `emitIndexBounds`
/// gives.
bool isRangeTight(AffineExpr index);

/// Returns bounds of `index` over loops of `loopSizes`, unless they are empty.
IndexBounds emitIndexBounds(ImplicitLocOpBuilder &builder, AffineExpr index,
                            ArrayRef<Expr> loopSizes);

/// Checks that `index`, such as a convolution's `2 * i + k`, stays below
/// `size`.
void guardWindow(Operation *op, AffineExpr index, ArrayRef<Expr> loopSizes,
                 Expr size);

/// Checks that the indices by which `op` reads or writes one element are in
/// bounds. Does nothing for any other op.
void guardElementAccess(Operation *op, SizeFinder &finder);

/// The same for an op that reads or writes a vector, or one of its lanes.
void guardVectorAccess(Operation *op, SizeFinder &finder);

} // namespace mlir::fpq

#endif // FPQ_LIB_TRANSFORMS_GUARDS_H
