//===- Passes.h - The lowering to NVIDIA GPUs -------------------*- C++ -*-===//

#ifndef FPQ_CONVERSION_FPQTONVVM_PASSES_H
#define FPQ_CONVERSION_FPQTONVVM_PASSES_H

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Pass/Pass.h"

namespace mlir::fpq {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "fpq/Conversion/FPQToNVVM/Passes.h.inc"

} // namespace mlir::fpq

#endif // FPQ_CONVERSION_FPQTONVVM_PASSES_H
