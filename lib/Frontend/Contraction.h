//===- Contraction.h - A linalg op seen as fpq.matmul -----------*- C++ -*-===//

#ifndef FPQ_LIB_FRONTEND_CONTRACTION_H
#define FPQ_LIB_FRONTEND_CONTRACTION_H

#include "fpq/Dialect/FPQ.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::fpq {

/// Returns whether `op` sums the products of two operands, in any layout and of
/// any type.
bool isContraction(linalg::LinalgOp op);

/// Returns the contractions under `root`, in order.
SmallVector<linalg::LinalgOp> findContractions(Operation *root);

/// Erases `root` if it is dead, and then whatever that leaves unused.
void eraseWithProducers(RewriterBase &rewriter, Operation *root);

/// A contraction with its loops sorted into the batch, M, N and K of
/// `fpq.matmul`. Each may have any number of loops.
class Contraction {
public:
  /// For each dimension of a new tensor, the old dimensions that it joins.
  using Groups = SmallVector<ReassociationIndices>;

  /// Takes `weight` as the right-hand operand. The error says why `op` is no
  /// `fpq.matmul`.
  static llvm::Expected<Contraction> match(linalg::LinalgOp op,
                                           OpOperand *weight);

  /// Turns the batch loops along which the weight repeats into rows of M.
  void shareWeight(function_ref<bool(int64_t dim)> isRepeated);

  /// Returns how the weight's dimensions make up [batch..., N, K].
  Groups getWeightGroups() const;
  /// These may be dynamic.
  int64_t getM() const { return getSize(m); }
  int64_t getN() const { return getSize(n); }
  int64_t getK() const { return getSize(k); }

  /// Returns the weight as [batch..., N, K].
  Value arrangeWeight(OpBuilder &builder) const;
  /// Returns the other operand as [batch..., M, K].
  Value arrangeActivation(OpBuilder &builder) const;
  /// Replaces the op with the product of the arranged `lhs` and `rhs`, and
  /// erases what only it used.
  MatmulOp replace(RewriterBase &rewriter, Value lhs, Value rhs) const;

private:
  using Loops = SmallVector<unsigned>;

  Contraction(linalg::LinalgOp op, OpOperand *weight);

  int64_t getSize(ArrayRef<unsigned> loops) const;
  Groups getGroups(OpOperand *operand, ArrayRef<Loops> loopGroups) const;
  /// Returns the groups of an operand that is [batch..., M, `columns`].
  Groups getRowGroups(OpOperand *operand, const Loops &columns) const;

  mutable linalg::LinalgOp op;
  OpOperand *activation;
  OpOperand *weight;
  OpOperand *init;
  Loops batch, m, n, k;
};

} // namespace mlir::fpq

#endif // FPQ_LIB_FRONTEND_CONTRACTION_H
