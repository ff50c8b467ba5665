//===- NarrowTensors.h - Tensors of builtin narrow floats -------*- C++ -*-===//

#ifndef FPQ_BUILDER_NARROWTENSORS_H
#define FPQ_BUILDER_NARROWTENSORS_H

#include "fpq/Builder/Tensors.h"
#include "fpq/Dialect/FPQ.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::fpq {

/// Returns the scheme of `element` under E8M0 scales, if there is one.
std::optional<Scheme> getMxScheme(Type element, int64_t block);

/// Reshapes a tensor to `sizes`. A constant stays one.
Value emitReshape(ImplicitLocOpBuilder &builder, Value tensor,
                  ArrayRef<OpFoldResult> sizes);

/// Returns the bit stream of a tensor's narrow floats, as bytes of any shape.
/// Its rows must be whole bytes.
Value emitBytes(ImplicitLocOpBuilder &builder, Value narrow);

/// The inverse, which keeps the leading dimensions. `bitcast`, if not empty,
/// names a host's op that does it.
Value emitNarrowFloats(ImplicitLocOpBuilder &builder, Value bytes, Type element,
                       StringRef bitcast = {});

/// Returns the quantized tensor of `sizes` that narrow `data` and `scales` make
/// up in row-major order.
Value emitMxTensor(ImplicitLocOpBuilder &builder, Value data, Value scales,
                   const Scheme &scheme, ArrayRef<OpFoldResult> sizes);

} // namespace mlir::fpq

#endif // FPQ_BUILDER_NARROWTENSORS_H
