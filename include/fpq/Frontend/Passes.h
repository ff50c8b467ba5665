//===- Passes.h - Other dialects to fpq -------------------------*- C++ -*-===//

#ifndef FPQ_FRONTEND_PASSES_H
#define FPQ_FRONTEND_PASSES_H

#include "fpq/Builder/Dialects.h"

#include "mlir/Pass/Pass.h"

namespace mlir::fpq {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "fpq/Frontend/Passes.h.inc"

/// Adds `transform.fpq.quantize`.
void registerTransformDialectExtension(DialectRegistry &registry);

/// Lets the ops of frontends be parsed in generic form, and says what to do
/// with one in its own syntax, unless `registry` has their real dialects
/// already.
void registerForeignDialects(DialectRegistry &registry);

} // namespace mlir::fpq

#endif // FPQ_FRONTEND_PASSES_H
