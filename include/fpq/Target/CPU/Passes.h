//===- Passes.h - The lowering to CPUs --------------------------*- C++ -*-===//

#ifndef FPQ_TARGET_CPU_PASSES_H
#define FPQ_TARGET_CPU_PASSES_H

#include "fpq/Builder/Dialects.h"

#include "mlir/Pass/Pass.h"

namespace mlir::fpq {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "fpq/Target/CPU/Passes.h.inc"

/// Lower ops on buffers to vectorized loops in kernels, or to scalar ones.
void addCPULoops(OpPassManager &pm);
void addScalarLoops(OpPassManager &pm);

/// Lowers a module of kernels alone, for another host to launch.
void buildLowerKernelsPipeline(OpPassManager &pm);

} // namespace mlir::fpq

#endif // FPQ_TARGET_CPU_PASSES_H
