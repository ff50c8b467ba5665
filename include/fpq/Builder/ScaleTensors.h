//===- ScaleTensors.h - A quantization's scales, as tensors -----*- C++ -*-===//

#ifndef FPQ_BUILDER_SCALETENSORS_H
#define FPQ_BUILDER_SCALETENSORS_H

#include "fpq/Builder/Tensors.h"
#include "fpq/Dialect/FPQ.h"

namespace mlir::fpq {

/// Returns the global scales of `op`. Unless they are given, `findMaxima`
/// builds the bits of the largest finite magnitude under each.
Value emitGlobalScales(ImplicitLocOpBuilder &builder, QuantizeOp op,
                       ArrayRef<OpFoldResult> sizes,
                       function_ref<Value()> findMaxima);

/// Returns the block scales of `op`, not yet nested, from the bits of each
/// block's largest magnitude. `search` serves the rules that search.
Value emitBlockScales(
    ImplicitLocOpBuilder &builder, QuantizeOp op, ArrayRef<OpFoldResult> sizes,
    IndexedTensor maxima, Value globals = {},
    function_ref<Expr(Expr amax, Expr global)> search = nullptr);

} // namespace mlir::fpq

#endif // FPQ_BUILDER_SCALETENSORS_H
