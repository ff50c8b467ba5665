//===- Attention.h - What targets do alike with attention -------*- C++ -*-===//

#ifndef FPQ_KERNEL_ATTENTION_H
#define FPQ_KERNEL_ATTENTION_H

#include "fpq/Builder/Tensors.h"
#include "fpq/Dialect/FPQ.h"

namespace mlir::fpq {

/// The indices [begin, end).
struct IndexRange {
  Expr begin, end;
};

/// The sizes of an attention, and which keys its queries see.
struct AttentionShape {
  /// Fails at run time unless the operands of `op` fit together.
  static AttentionShape get(ImplicitLocOpBuilder &builder, AttentionOp op);

  /// Returns the keys that any of the tokens in `range` sees.
  IndexRange getVisibleKeys(IndexRange range) const;
  /// Returns the keys that all of them see. The range may be reversed.
  IndexRange getCommonKeys(IndexRange range) const;
  /// Returns the tokens that see `key`.
  IndexRange getSeeingTokens(Expr key) const;

  Exprs leading;
  Expr keyHeads;
  /// The query heads of each key head.
  Expr group;
  Expr tokens, keys;
  /// Null unless the op is causal. It is small enough that no sum overflows.
  Expr offset;
  std::optional<int64_t> window;
};

/// Returns the f32 that the scores of `op` are multiplied by.
Expr emitScoreScale(ImplicitLocOpBuilder &builder, AttentionOp op);

/// Applies any soft cap of `op` to scaled scores.
Expr emitSoftCap(AttentionOp op, Expr scores);

/// Returns what a softmax subtracts from scores whose largest is `maximum`. If
/// all are masked that is zero, so that their weights are zero and not NaN.
Expr emitSoftmaxShift(Expr maximum);

/// Returns what a row's weighted values are divided by, given the `sum` of its
/// weights.
Expr emitSoftmaxDivisor(AttentionOp op, Expr sum);

/// Checks the sizes of `op`, and computes it in linalg. This defines the op.
Value emitPlainAttention(ImplicitLocOpBuilder &builder, AttentionOp op);

} // namespace mlir::fpq

#endif // FPQ_KERNEL_ATTENTION_H
