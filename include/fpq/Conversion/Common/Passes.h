//===- Passes.h - Passes that the targets share -----------------*- C++ -*-===//

#ifndef FPQ_CONVERSION_COMMON_PASSES_H
#define FPQ_CONVERSION_COMMON_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::fpq {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "fpq/Conversion/Common/Passes.h.inc"

} // namespace mlir::fpq

#endif // FPQ_CONVERSION_COMMON_PASSES_H
