//===- Terms.h - One element, followed back through its ops -----*- C++ -*-===//
//
// Frontends spell the same arithmetic with named ops, with a generic for each
// step, or fused. A *term* hides that: it follows one element back through
// reshapes, transposes, broadcasts and linalg bodies, to the scalar op that
// computes it.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_LIB_FRONTEND_ATTENTION_TERMS_H
#define FPQ_LIB_FRONTEND_ATTENTION_TERMS_H

#include "Axes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::fpq {

/// A scalar, as a function of the axes.
struct Term {
  /// A tensor, whose dimensions are `layout`; a scalar in a linalg body, whose
  /// loops are; or any other scalar.
  Value value;
  AxisLayout layout = {};

  explicit operator bool() const { return value != nullptr; }
  bool isTensor() const { return isa<RankedTensorType>(value.getType()); }
  /// Returns the elementwise op that computes it, or null.
  Operation *getOp() const;
  template <typename... Ops>
  bool is() const {
    return isa_and_present<Ops...>(getOp());
  }
  Term getOperand(unsigned index) const;
  /// Returns the linalg op that it is a scalar of, or null.
  linalg::LinalgOp getParent() const;
};

/// A term that combines others along the reduction loops of its op.
struct Reduction {
  linalg::LinalgOp op;
  AxisLayout loops;
  Operation *combiner;
  /// What the combiner takes in each iteration, and what it starts from.
  Term input, init;
};

/// Folds an elementwise `op` of scalars. Returns null if it does not fold.
Attribute foldScalarOp(Operation *op, ArrayRef<Attribute> operands);

class Tracer {
public:
  /// Returns the same scalar one step nearer to where it is computed, or null.
  Term stepBack(const Term &term);
  /// Takes all such steps.
  Term resolve(Term term);
  /// The same, and also through conversions between floats.
  Term resolveFloat(Term term);
  /// Returns the last tensor on the way of `resolve`, which may be null.
  Term findTensor(Term term);

  /// Returns an operand of `op` in the iteration that `loops` stand for.
  Term getOperand(linalg::LinalgOp op, OpOperand &operand,
                  ArrayRef<Dimension> loops);
  /// Matches a reduction. `bindLoop` gives the axes of each loop that it
  /// reduces.
  std::optional<Reduction>
  matchReduction(const Term &term,
                 function_ref<Dimension(const SymbolicSize &)> bindLoop);

  /// Returns whether two terms are equal, but for conversions between floats.
  bool isSame(const Term &first, const Term &second, int depth = 0);
  /// Return the value of a term that is the same constant everywhere.
  Attribute getConstant(const Term &term, int depth = 0);
  std::optional<double> getNumber(const Term &term);
  /// Returns the axes that a term may vary along.
  Dimension findAxes(const Term &term);

  /// Computes a term where the `known` axes have `indices`, and any others 0.
  Expr emit(ImplicitLocOpBuilder &builder, const Term &term,
            ArrayRef<Axis> known = {}, ArrayRef<Expr> indices = {});

  Axes axes;

private:
  Term stepThroughExtract(tensor::ExtractOp op, const Term &term);
  Term stepThroughReshape(Operation *op, const Term &term);
  void addAxes(const Term &term, Dimension &found, int &budget);
};

} // namespace mlir::fpq

#endif // FPQ_LIB_FRONTEND_ATTENTION_TERMS_H
