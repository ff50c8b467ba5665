//===- Patches.h - What a row of patches reads ------------------*- C++ -*-===//

#ifndef FPQ_BUILDER_PATCHES_H
#define FPQ_BUILDER_PATCHES_H

#include "fpq/Builder/Tensors.h"

namespace mlir::fpq {

/// Returns the input's indices, but for the channel, that the row at `position`
/// reads at its `tap`-th tap. One before the input's start wraps around, and so
/// compares as past its end.
Exprs locateTap(PatchesOp op, ArrayRef<Expr> position, Expr tap);

/// Returns whether each of `indices` is below its entry of `sizes`.
Expr isInside(ArrayRef<Expr> indices, ArrayRef<Expr> sizes);

} // namespace mlir::fpq

#endif // FPQ_BUILDER_PATCHES_H
