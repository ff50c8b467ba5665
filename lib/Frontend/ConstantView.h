//===- ConstantView.h - A constant behind layout ops ------------*- C++ -*-===//

#ifndef FPQ_LIB_FRONTEND_CONSTANTVIEW_H
#define FPQ_LIB_FRONTEND_CONSTANTVIEW_H

#include "fpq/Dialect/Constants.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::fpq {

/// A tensor as a strided view of a float constant: what is left of the
/// transposes, broadcasts, reshapes, slices and casts that frontends put around
/// a weight. No data is copied until `read`.
class ConstantView {
public:
  /// Follows `value` back to a constant, or to the load of an immutable global.
  static std::optional<ConstantView> trace(Value value);

  Operation *getConstantOp() const { return constantOp; }
  ElementsAttr getSource() const { return source; }
  /// Returns the narrowest type on the way, which holds every value.
  Type getNarrowestType() const { return narrowestType; }

  /// Returns the sizes. One that a broadcast made may be dynamic.
  SmallVector<int64_t> getShape() const;
  /// Returns whether `dim` only repeats the same values.
  bool isBroadcast(int64_t dim) const;

  /// Returns the view whose i-th dimension joins the dimensions `groups[i]`.
  /// Any other dimension is taken at index 0.
  ConstantView regroup(ArrayRef<ReassociationIndices> groups) const;

  /// Returns the elements in row-major order: in place, or in `storage`. The
  /// shape must be static.
  ArrayRef<float> read(const FloatReader &reader,
                       std::vector<float> &storage) const;
  /// Returns where element `index` of `read`'s result is in the constant.
  SmallVector<int64_t> getSourcePosition(int64_t index) const;
  /// Returns an attribute that is the same for views with the same elements.
  Attribute getKey() const;

private:
  /// A dimension is a product of factors, the outermost first.
  struct Factor {
    int64_t size;
    int64_t stride;
  };
  using Dim = SmallVector<Factor, 2>;

  ConstantView(Operation *constantOp, ElementsAttr source);

  static Dim join(ArrayRef<Dim> dims);
  LogicalResult apply(Operation *op);
  LogicalResult applyCopy(linalg::LinalgOp op);
  LogicalResult applyExpand(ArrayRef<ReassociationIndices> groups,
                            ArrayRef<int64_t> shape);
  LogicalResult applySlice(tensor::ExtractSliceOp op);
  LogicalResult applyCast(Operation *op);
  int64_t getSourceIndex(ArrayRef<Factor> factors, int64_t index) const;

  Operation *constantOp;
  ElementsAttr source;
  int64_t offset = 0;
  SmallVector<Dim> dims;
  /// The types that the values are rounded to, in order.
  SmallVector<Type> roundings;
  Type narrowestType;
};

} // namespace mlir::fpq

#endif // FPQ_LIB_FRONTEND_CONSTANTVIEW_H
