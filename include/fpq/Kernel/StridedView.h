//===- StridedView.h - A slice that is read in place ------------*- C++ -*-===//

#ifndef FPQ_KERNEL_STRIDEDVIEW_H
#define FPQ_KERNEL_STRIDEDVIEW_H

#include "fpq/Kernel/KernelFunction.h"

namespace mlir::fpq {

/// In a kernel, an array whose rows are contiguous.
struct StridedPointer {
  /// Returns the start of a row, by its index along each other dimension.
  Pointer getRow(ArrayRef<Expr> indices) const;

  Pointer start;
  /// In bytes, for all dimensions but the last. That of a static size of 1 is
  /// zero, so that any index broadcasts it.
  Exprs strides;
};

/// Passes `tensor` to `kernel`. A launch would copy a slice, so this passes the
/// tensor that it was cut from.
StridedPointer addStridedInput(LaunchedKernel &kernel, Value tensor);

} // namespace mlir::fpq

#endif // FPQ_KERNEL_STRIDEDVIEW_H
