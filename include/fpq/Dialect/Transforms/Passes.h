//===- Passes.h - Passes into and within fpq --------------------*- C++ -*-===//

#ifndef FPQ_DIALECT_TRANSFORMS_PASSES_H
#define FPQ_DIALECT_TRANSFORMS_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::fpq {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "fpq/Dialect/Transforms/Passes.h.inc"

} // namespace mlir::fpq

#endif // FPQ_DIALECT_TRANSFORMS_PASSES_H
