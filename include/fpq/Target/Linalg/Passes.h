//===- Passes.h - The lowering to linalg ------------------------*- C++ -*-===//

#ifndef FPQ_TARGET_LINALG_PASSES_H
#define FPQ_TARGET_LINALG_PASSES_H

#include "fpq/Builder/Dialects.h"

#include "mlir/Pass/Pass.h"

namespace mlir::fpq {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "fpq/Target/Linalg/Passes.h.inc"

} // namespace mlir::fpq

#endif // FPQ_TARGET_LINALG_PASSES_H
