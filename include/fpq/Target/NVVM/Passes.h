//===- Passes.h - The lowering to NVIDIA GPUs -------------------*- C++ -*-===//

#ifndef FPQ_TARGET_NVVM_PASSES_H
#define FPQ_TARGET_NVVM_PASSES_H

#include "fpq/Builder/Dialects.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Pass/Pass.h"

namespace mlir::fpq {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "fpq/Target/NVVM/Passes.h.inc"

/// Lowers ops on buffers to kernels, and their launches.
void addDeviceLoops(OpPassManager &pm);
/// Moves those kernels to a `gpu.module`, and has the runtime launch them.
void addDeviceCode(OpPassManager &pm);

/// Lowers a module of kernels alone, for another host to launch.
void buildLowerDeviceKernelsPipeline(OpPassManager &pm);

} // namespace mlir::fpq

#endif // FPQ_TARGET_NVVM_PASSES_H
