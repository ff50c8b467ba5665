//===- Passes.h - The code that calls kernels -------------------*- C++ -*-===//

#ifndef FPQ_TARGET_HOST_PASSES_H
#define FPQ_TARGET_HOST_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::fpq {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "fpq/Target/Host/Passes.h.inc"

/// Lowers the host's loops and launches to the LLVM dialect.
void addConversionToLLVM(OpPassManager &pm);

} // namespace mlir::fpq

#endif // FPQ_TARGET_HOST_PASSES_H
