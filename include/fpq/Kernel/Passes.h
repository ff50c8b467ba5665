//===- Passes.h - From ops to launches of kernels ---------------*- C++ -*-===//

#ifndef FPQ_KERNEL_PASSES_H
#define FPQ_KERNEL_PASSES_H

#include "fpq/Builder/Dialects.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Pass/Pass.h"

namespace mlir::fpq {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "fpq/Kernel/Passes.h.inc"

} // namespace mlir::fpq

#endif // FPQ_KERNEL_PASSES_H
