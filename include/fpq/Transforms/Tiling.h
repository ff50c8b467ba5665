//===- Tiling.h - Tiles fpq's ops -------------------------------*- C++ -*-===//

#ifndef FPQ_TRANSFORMS_TILING_H
#define FPQ_TRANSFORMS_TILING_H

#include "mlir/IR/DialectRegistry.h"

namespace mlir::fpq {

/// Attaches `TilingInterface` to `fpq.matmul`, whose loops are the result's
/// dimensions and then K, and to `fpq.dequantize`.
void registerTilingInterfaceExternalModels(DialectRegistry &registry);

} // namespace mlir::fpq

#endif // FPQ_TRANSFORMS_TILING_H
