//===- Guards.h - Run-time checks of one op ---------------------*- C++ -*-===//

#ifndef FPQ_LIB_CONVERSION_COMMON_GUARDS_H
#define FPQ_LIB_CONVERSION_COMMON_GUARDS_H

#include "fpq/Codegen/Expr.h"

namespace mlir::fpq {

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

/// The signed bounds of an index.
struct IndexRange {
  Expr least, greatest;
};

/// Returns the bounds of `index` over loops of `loopSizes`, unless they are
/// empty.
IndexRange emitIndexRange(ImplicitLocOpBuilder &builder, AffineExpr index,
                          ArrayRef<Expr> loopSizes);

/// Checks that the indices by which `op` reads or writes one element are in
/// bounds. Does nothing for any other op.
void guardElementAccess(Operation *op, SizeFinder &finder);

} // namespace mlir::fpq

#endif // FPQ_LIB_CONVERSION_COMMON_GUARDS_H
