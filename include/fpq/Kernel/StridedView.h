//===- StridedView.h - A slice that is read in place ------------*- C++ -*-===//

#ifndef FPQ_KERNEL_STRIDEDVIEW_H
#define FPQ_KERNEL_STRIDEDVIEW_H

#include "fpq/Format/Layout.h"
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
  /// Each row is a multiple of this many bytes into its buffer. It is a power
  /// of two, up to the widest access.
  int64_t alignment = 1;
};

/// Passes `tensor` to `kernel`. A launch would copy a slice, so this passes the
/// tensor that it was cut from.
StridedPointer addStridedInput(LaunchedKernel &kernel, Value tensor);

/// In a kernel, a float or quantized tensor in its plain layout. Its rows have
/// a static length.
struct StoredRows {
  /// Passes `tensor` to `kernel`. The caller decodes scales that are nested or
  /// span rows, unless one spans all rows and the kernel `broadcastsScales`.
  StoredRows(LaunchedKernel &kernel, Value tensor, bool broadcastsScales);

  const int64_t length;
  Scheme scheme;
  Parts<StridedPointer> parts;
  /// The scales of each row, and how many elements are under one.
  int64_t blocks = 0, blockLength = 0;
  /// Set if the caller has decoded the scales, and repeated them for each row.
  bool areScalesDecoded = false;
};

} // namespace mlir::fpq

#endif // FPQ_KERNEL_STRIDEDVIEW_H
