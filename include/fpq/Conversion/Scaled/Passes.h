//===- Passes.h - Other dialects' block scales ------------------*- C++ -*-===//

#ifndef FPQ_CONVERSION_SCALED_PASSES_H
#define FPQ_CONVERSION_SCALED_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::fpq {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "fpq/Conversion/Scaled/Passes.h.inc"

} // namespace mlir::fpq

#endif // FPQ_CONVERSION_SCALED_PASSES_H
