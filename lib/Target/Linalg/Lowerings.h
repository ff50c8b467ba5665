//===- Lowerings.h - One lowering for each op -------------------*- C++ -*-===//

#ifndef FPQ_LIB_TARGET_LINALG_LOWERINGS_H
#define FPQ_LIB_TARGET_LINALG_LOWERINGS_H

#include "fpq/Builder/StoredTensor.h"
#include "fpq/Builder/Tensors.h"

namespace mlir::fpq {

/// Each returns the value that replaces `op`.
Value lowerToLinalg(ImplicitLocOpBuilder &builder, HadamardOp op);
Value lowerToLinalg(ImplicitLocOpBuilder &builder, InsertSliceOp op);
Value lowerToLinalg(ImplicitLocOpBuilder &builder, PackOp op);
Value lowerToLinalg(ImplicitLocOpBuilder &builder, QuantizeOp op);
Value lowerToLinalg(ImplicitLocOpBuilder &builder, ReshapeOp op);
Value lowerToLinalg(ImplicitLocOpBuilder &builder, SliceOp op);

/// In a linalg body, returns the code of the scale that a searching `rule`
/// chooses for the block of `input` at `blockIndices`.
Expr searchScale(const Scheme &scheme, ScaleRule rule, Value input,
                 ArrayRef<OpFoldResult> sizes, ArrayRef<Expr> blockIndices,
                 Expr amaxBits, Expr global);

/// Sets the scales and the offsets in `parts` to those fitted to `blocks`, a
/// tensor whose last dimension is one block. Integer ones are one to a byte.
void fitScales(ImplicitLocOpBuilder &builder, const Scheme &scheme,
               Value blocks, Parts<Value> &parts);

/// Replaces the f32 scales in `parts` with nested ones.
void nestScales(ImplicitLocOpBuilder &builder, const Scheme &scheme,
                Parts<Value> &parts);

} // namespace mlir::fpq

#endif // FPQ_LIB_TARGET_LINALG_LOWERINGS_H
