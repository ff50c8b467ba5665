//===- ScalarOps.h - Facts about the ops in a linalg body -------*- C++ -*-===//

#ifndef FPQ_BUILDER_SCALAROPS_H
#define FPQ_BUILDER_SCALAROPS_H

#include "fpq/Builder/Expr.h"

#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"

namespace mlir::fpq {

/// Returns whether a vector of `type` is laid out as an array of it is.
bool isWholeBytes(Type type);

/// Returns whether the scalar `op` means the same on vectors, lane by lane.
bool isVectorizable(Operation *op);

/// Returns whether `op` pairs the elements of tensors of one shape. A select by
/// a single condition does not: it picks one of two tensors, of any sizes.
bool isElementwiseOnTensors(Operation *op);

/// What an op that divides integers can trap on.
enum class Division : uint8_t {
  None,
  /// A divisor of zero.
  Unsigned,
  /// That, or the least integer over -1.
  SignedQuotient,
  SignedRemainder,
  /// Zero to a negative power.
  Power,
};
Division getDivision(Operation *op);

/// Returns whether some values of its operands make `op` trap. Upstream calls
/// remainders and floor divisions pure, which they are not.
bool canTrap(Operation *op);

/// Returns the op that alone updates result `result` of `op`, if it is
/// associative and commutative. Otherwise returns null.
Operation *matchCombiner(linalg::LinalgOp op, unsigned result);

/// Returns the neutral element of `combiner`.
TypedAttr getIdentity(Operation *combiner);

/// Applies `combiner` to partial results, which may be vectors.
Expr emitCombine(Operation *combiner, Expr a, Expr b);

/// Applies `combiner` to the lanes of `vector`.
Expr emitCombineLanes(Operation *combiner, Expr vector);

} // namespace mlir::fpq

#endif // FPQ_BUILDER_SCALAROPS_H
