//===- Windows.h - Indices such as a convolution's --------------*- C++ -*-===//

#ifndef FPQ_BUILDER_WINDOWS_H
#define FPQ_BUILDER_WINDOWS_H

#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"

namespace mlir::fpq {

/// Returns the positive factor of each loop in `index`, if it is a sum of such
/// multiples, as `2 * i + k` is.
std::optional<llvm::SmallDenseMap<unsigned, int64_t>>
matchWindow(AffineExpr index);

/// Returns whether `op` has an index that is computed from its loops.
bool hasWindow(linalg::LinalgOp op);

} // namespace mlir::fpq

#endif // FPQ_BUILDER_WINDOWS_H
