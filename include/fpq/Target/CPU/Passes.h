//===- Passes.h - The lowering to CPUs --------------------------*- C++ -*-===//

#ifndef FPQ_TARGET_CPU_PASSES_H
#define FPQ_TARGET_CPU_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::fpq {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "fpq/Target/CPU/Passes.h.inc"

/// Lowers ops on buffers to loops: with `optimize`, vectorized ones in kernels.
void addCPULoops(OpPassManager &pm, bool optimize);

/// Lowers a module of kernels alone, for another host to launch.
void buildLowerKernelsPipeline(OpPassManager &pm);

} // namespace mlir::fpq

#endif // FPQ_TARGET_CPU_PASSES_H
