//===- Passes.h - Other dialects to fpq -------------------------*- C++ -*-===//

#ifndef FPQ_FRONTEND_PASSES_H
#define FPQ_FRONTEND_PASSES_H

#include "fpq/Builder/Dialects.h"

#include "mlir/Pass/Pass.h"

namespace mlir::fpq {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "fpq/Frontend/Passes.h.inc"

/// Lets torch-mlir's and IREE's attention ops be parsed in generic form, unless
/// `registry` has their real dialects already.
void registerForeignDialects(DialectRegistry &registry);

} // namespace mlir::fpq

#endif // FPQ_FRONTEND_PASSES_H
