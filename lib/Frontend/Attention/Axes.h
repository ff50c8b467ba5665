//===- Axes.h - Named dimensions --------------------------------*- C++ -*-===//
//
// Frontends reshape and transpose between any two steps of an attention. To
// follow an element through that, each dimension is described by the *axes*
// that index it. A reshape only regroups axes, or splits one into parts.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_LIB_FRONTEND_ATTENTION_AXES_H
#define FPQ_LIB_FRONTEND_ATTENTION_AXES_H

#include "SymbolicSize.h"

namespace mlir::fpq {

using Axis = unsigned;
/// The axes whose indices, in row-major order, make up one dimension's. A
/// dimension of size 1 has none.
using Dimension = SmallVector<Axis, 2>;
using AxisLayout = SmallVector<Dimension>;

class Axes {
public:
  Dimension create(const SymbolicSize &size);

  /// Replaces each axis that has been split with its parts.
  Dimension refine(ArrayRef<Axis> axes) const;
  /// Returns the refined axes of all dimensions, in order.
  Dimension flatten(ArrayRef<Dimension> layout) const;
  bool isSame(ArrayRef<Dimension> first, ArrayRef<Dimension> second) const;
  SymbolicSize getSize(ArrayRef<Axis> axes) const;

  /// Deals `axes` out to dimensions of the given `sizes`, which hold as many
  /// elements, and splits an axis where it must. Returns nothing if a dimension
  /// would end within one.
  std::optional<AxisLayout> regroup(ArrayRef<Axis> axes,
                                    ArrayRef<SymbolicSize> sizes);

  /// Reshapes, transposes and broadcasts a tensor from one layout to another.
  Value arrange(ImplicitLocOpBuilder &builder, Value tensor,
                ArrayRef<Dimension> from, ArrayRef<Dimension> to) const;

  RankedTensorType getType(ArrayRef<Dimension> layout, Type element) const;
  SmallVector<OpFoldResult> emitSizes(ImplicitLocOpBuilder &builder,
                                      ArrayRef<Dimension> layout) const;
  /// Returns the layout with a dimension for each of `axes`.
  AxisLayout separate(ArrayRef<Axis> axes) const;

private:
  struct Entry {
    SymbolicSize size;
    Dimension parts;
  };

  /// Takes axes of `size` in all off one end of `axes`.
  std::optional<Dimension> take(Dimension &axes, SymbolicSize size,
                                bool fromFront);
  /// Reshapes between two layouts, of which each dimension of `fine` lies
  /// within one of `coarse`.
  Value reshape(ImplicitLocOpBuilder &builder, Value tensor,
                ArrayRef<Dimension> coarse, ArrayRef<Dimension> fine,
                bool expands) const;

  SmallVector<Entry> entries;
};

} // namespace mlir::fpq

#endif // FPQ_LIB_FRONTEND_ATTENTION_AXES_H
