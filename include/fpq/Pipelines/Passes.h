//===- Passes.h - Passes that run a pipeline --------------------*- C++ -*-===//

#ifndef FPQ_PIPELINES_PASSES_H
#define FPQ_PIPELINES_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::fpq {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "fpq/Pipelines/Passes.h.inc"

} // namespace mlir::fpq

#endif // FPQ_PIPELINES_PASSES_H
