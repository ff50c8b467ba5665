//===- Passes.h - The lowering to NVIDIA GPUs -------------------*- C++ -*-===//

#ifndef FPQ_TARGET_NVVM_PASSES_H
#define FPQ_TARGET_NVVM_PASSES_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Pass/Pass.h"

namespace mlir::fpq {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "fpq/Target/NVVM/Passes.h.inc"

/// Lowers ops on buffers to kernels in a `gpu.module`, and their launches.
void addDeviceLoops(OpPassManager &pm);

/// Lowers a module of kernels alone, for another host to launch.
void buildLowerDeviceKernelsPipeline(OpPassManager &pm);

} // namespace mlir::fpq

#endif // FPQ_TARGET_NVVM_PASSES_H
