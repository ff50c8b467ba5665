//===- Attention.h - What targets do alike with attention -------*- C++ -*-===//

#ifndef FPQ_KERNEL_ATTENTION_H
#define FPQ_KERNEL_ATTENTION_H

#include "fpq/Dialect/FPQ.h"
#include "fpq/Kernel/StridedView.h"

namespace mlir::fpq {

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

  /// Returns the number of key heads, over all leading indices.
  Expr countMatrices() const;

  Exprs leading;
  Expr keyHeads;
  /// The query heads of each key head.
  Expr group;
  Expr tokens, keys;
  /// Null unless the op is causal. It is small enough that no sum overflows.
  Expr offset;
  std::optional<int64_t> window;
};

/// In a kernel, an attention's sizes, scale, mask and sinks.
class AttentionParameters {
protected:
  /// Passes them to `kernel`. The `sizes` are its caller's.
  AttentionParameters(LaunchedKernel &kernel, AttentionOp op,
                      const AttentionShape &sizes);

  /// Sets the key head that the methods below are about.
  void selectMatrix(Expr index);
  /// Returns the indices of a row of its keys or values.
  Exprs getKeyIndices(Expr key) const;
  /// The same for the queries and the mask. `member` counts within the group.
  Exprs getQueryIndices(Expr member, Expr token) const;
  Pointer locateMask(Expr member, Expr token, Expr key) const;
  Pointer locateResult(Pointer result, Expr member, Expr token,
                       Expr column) const;
  /// Returns a query head's sink, or minus infinity if there are none.
  Expr loadSink(Expr member) const;

  mutable AttentionOp op;
  AttentionShape shape;
  Expr matrix, scale;

private:
  StridedPointer mask, sinks;
  /// The leading indices of `matrix`, and its key head.
  Exprs matrixIndices;
};

/// Returns the size of a head of the query, the key or the value.
inline int64_t getHeadSize(Value operand) {
  return getLogicalType(operand).getShape().back();
}

/// Returns the result of `op`, after a `launch` for each schedule of `plan`.
/// One that the number of queries does not choose must have no tiles.
Value launchSchedules(
    AttentionOp op, const AttentionShape &shape, PlanAttr plan,
    function_ref<Value(ScheduleAttr, Expr isChosen, Value result)> launch);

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
