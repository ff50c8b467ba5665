//===- View.h - A constant behind layout ops --------------------*- C++ -*-===//

#ifndef FPQ_LIB_FRONTEND_CONSTANTS_VIEW_H
#define FPQ_LIB_FRONTEND_CONSTANTS_VIEW_H

#include "../Selection.h"
#include "Expression.h"
#include "fpq/Dialect/Constants.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::fpq {

/// A tensor as a strided view of a constant: what is left of the transposes,
/// broadcasts, reshapes, slices and casts that frontends put around a weight.
/// No data is copied until `read`.
class ConstantView {
public:
  /// Follows `value` back to a float constant, to the load of an immutable
  /// global, or to a tensor that is computed from such. It may pass one
  /// selection, and then shows the table's first slice.
  static std::optional<ConstantView> trace(Value value);

  /// Returns the constant, or the largest one that the tensor is computed from.
  Operation *getConstantOp() const {
    return expression.largest.getDefiningOp();
  }
  ElementsAttr getSource() const { return getDenseValue(expression.largest); }
  /// Returns the tensor that this is a view of.
  const ConstantExpression &getExpression() const { return expression; }
  bool isComputed() const {
    return expression.root != expression.largest ||
           !isExpressedType(getSource().getElementType());
  }

  const std::optional<Selection> &getSelection() const { return selection; }
  /// Returns the selection's dimensions that this view's run along, in order.
  SmallVector<unsigned> getSelectedDims() const;
  /// Returns the last two dimensions of each of the table's slices, or nothing
  /// if the index does not vary along all the other dimensions, and those
  /// alone.
  std::optional<ConstantView> getStack() const;

  /// Returns the narrowest type on the way, which holds every value.
  Type getNarrowestType() const { return narrowestType; }

  /// Returns the sizes. One that a broadcast made may be dynamic.
  SmallVector<int64_t> getShape() const;
  /// Returns whether `dim` only repeats the same values.
  bool isBroadcast(int64_t dim) const;

  /// Returns the view whose i-th dimension joins the dimensions `groups[i]`.
  /// Any other dimension is taken at index 0.
  ConstantView regroup(ArrayRef<ReassociationIndices> groups) const;

  /// Computes the tensor, which a view that `isComputed` needs before `read`.
  LogicalResult evaluate(const ConstantExpression::Overrides &overrides =
                             ConstantExpression::Overrides());
  /// Makes `read` give the values as they are before any cast.
  void dropRoundings() { roundings.clear(); }
  /// Returns the elements in row-major order: in place, or in `storage`. The
  /// shape must be static. Fails if the constant's blob is missing.
  FailureOr<ArrayRef<float>> read(std::vector<float> &storage) const;
  /// Returns where element `index` of `read`'s result is in the tensor.
  SmallVector<int64_t> getSourcePosition(int64_t index) const;
  /// Returns an attribute that is the same for views with the same elements.
  Attribute getKey() const;

private:
  /// A dimension is a product of factors, the outermost first.
  struct Factor {
    int64_t size;
    int64_t stride;
    /// The selection's dimension that it runs along, if the index varies there.
    std::optional<unsigned> selected = {};
  };
  using Dim = SmallVector<Factor, 2>;

  explicit ConstantView(const ConstantExpression &expression);

  static Dim join(ArrayRef<Dim> dims);
  LogicalResult apply(Operation *op);
  LogicalResult applyCopy(linalg::LinalgOp op);
  LogicalResult applyExpand(ArrayRef<ReassociationIndices> groups,
                            ArrayRef<int64_t> shape);
  LogicalResult applySlice(tensor::ExtractSliceOp op);
  LogicalResult applySelection(const Selection &chosen);
  LogicalResult applyCast(Operation *op);
  int64_t getSourceIndex(ArrayRef<Factor> factors, int64_t index) const;

  ConstantExpression expression;
  std::shared_ptr<std::vector<float>> computed;
  std::optional<Selection> selection;
  /// The dimension that the selection indexes.
  Dim stack;
  int64_t offset = 0;
  SmallVector<Dim> dims;
  /// The types that the values are rounded to, in order.
  SmallVector<Type> roundings;
  Type narrowestType;
};

} // namespace mlir::fpq

#endif // FPQ_LIB_FRONTEND_CONSTANTS_VIEW_H
