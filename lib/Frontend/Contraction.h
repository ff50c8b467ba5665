//===- Contraction.h - A linalg op seen as fpq.matmul -----------*- C++ -*-===//

#ifndef FPQ_LIB_FRONTEND_CONTRACTION_H
#define FPQ_LIB_FRONTEND_CONTRACTION_H

#include "fpq/Builder/Tensors.h"

namespace mlir::fpq {

/// Returns whether `op` sums the products of two operands, in any layout and of
/// any type. A convolution does.
bool isContraction(linalg::LinalgOp op);
bool isIntegerContraction(linalg::LinalgOp op);

/// Returns the contractions under `root`, in order.
SmallVector<linalg::LinalgOp> findContractions(Operation *root);

/// Erases the `roots` that are dead, and then whatever that leaves unused.
void eraseWithProducers(RewriterBase &rewriter, ArrayRef<Operation *> roots);

/// A contraction with its loops sorted into the batch, M, N and K of
/// `fpq.matmul`. Each may have any number of loops. In a convolution the groups
/// are the batch, and K runs over the taps and then over the channels.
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

  bool isConvolution() const { return !windows.empty(); }
  /// Returns the weight and the other operand.
  Value getWeight() const { return weight->get(); }
  Value getActivation() const { return activation->get(); }

  /// Returns the weight as [batch..., N, K].
  Value arrangeWeight(ImplicitLocOpBuilder &builder) const;
  /// Returns the other operand, or a tensor `like` it, as [batch..., M, K].
  Value arrangeActivation(ImplicitLocOpBuilder &builder, Value like = {}) const;
  /// Replaces the op with what `add` returns for its `init` as [batch..., M,
  /// N], and erases what only it used.
  void replace(RewriterBase &rewriter, function_ref<Value(Value)> add) const;

private:
  using Loops = SmallVector<unsigned>;

  Contraction(linalg::LinalgOp op, OpOperand *weight);

  int64_t getSize(ArrayRef<unsigned> loops) const;
  Groups getGroups(OpOperand *operand, ArrayRef<Loops> loopGroups) const;
  /// Returns the groups of an operand that is [batch..., M, `columns`].
  Groups getRowGroups(OpOperand *operand, const Loops &columns) const;

  /// A dimension that a convolution reads at `position * stride + tap *
  /// dilation`.
  struct Window {
    int64_t taps = 1, stride = 1, dilation = 1;
  };
  /// Adds a convolution's taps to K.
  llvm::Error findWindows();
  Value emitPatches(ImplicitLocOpBuilder &builder, Value input) const;

  mutable linalg::LinalgOp op;
  OpOperand *activation;
  OpOperand *weight;
  OpOperand *init;
  Loops batch, m, n, k;
  /// In a convolution, the loops of K that are no taps, and the windows by
  /// their loops of M.
  Loops channels;
  llvm::SmallDenseMap<unsigned, Window> windows;
};

} // namespace mlir::fpq

#endif // FPQ_LIB_FRONTEND_CONTRACTION_H
