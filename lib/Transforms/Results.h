//===- Results.h - The buffers that a function returns ----------*- C++ -*-===//

#ifndef FPQ_LIB_TRANSFORMS_RESULTS_H
#define FPQ_LIB_TRANSFORMS_RESULTS_H

#include "fpq/Builder/Tensors.h"

namespace mlir::fpq {

Exprs getBufferSizes(Expr buffer);

/// Arguments and results are in row-major order, with no offset. So two of them
/// share memory only if they start at one address, in a valid call.
Expr getStart(Expr buffer);

/// Returns `buffer`, or a copy of it if it shares memory with one of `others`.
Value copyIfAliased(Expr buffer, ArrayRef<Value> others);

/// Returns a contiguous copy of `buffer`.
Expr copyToNewBuffer(Expr buffer);

} // namespace mlir::fpq

#endif // FPQ_LIB_TRANSFORMS_RESULTS_H
