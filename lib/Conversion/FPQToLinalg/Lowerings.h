//===- Lowerings.h - One lowering for each op -------------------*- C++ -*-===//

#ifndef FPQ_LIB_CONVERSION_FPQTOLINALG_LOWERINGS_H
#define FPQ_LIB_CONVERSION_FPQTOLINALG_LOWERINGS_H

#include "fpq/Dialect/IR/FPQ.h"

namespace mlir::fpq {

/// Each returns the value that replaces `op`.
Value lowerToLinalg(ImplicitLocOpBuilder &builder, QuantizeOp op);
Value lowerToLinalg(ImplicitLocOpBuilder &builder, PackOp op);

/// Builds the `fpq.assemble` of `parts`, for a tensor of the logical `sizes`.
Value assemble(ImplicitLocOpBuilder &builder, QuantizedTensorType type,
               const Parts<Value> &parts, ArrayRef<OpFoldResult> sizes);

/// Returns `tensor` as `type`, which may know other sizes at compile time.
Value castTo(ImplicitLocOpBuilder &builder, Value tensor, Type type);

} // namespace mlir::fpq

#endif // FPQ_LIB_CONVERSION_FPQTOLINALG_LOWERINGS_H
