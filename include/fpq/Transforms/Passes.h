//===- Passes.h - Passes that all targets need ------------------*- C++ -*-===//

#ifndef FPQ_TRANSFORMS_PASSES_H
#define FPQ_TRANSFORMS_PASSES_H

#include "fpq/Builder/Dialects.h"

#include "mlir/Pass/Pass.h"

namespace mlir::fpq {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "fpq/Transforms/Passes.h.inc"

void addCanonicalizer(OpPassManager &pm);
/// Adds the canonicalizer and CSE.
void addCleanup(OpPassManager &pm);

/// These stages take upstream ops on tensors to loops on buffers, in this
/// order.
void addDecomposition(OpPassManager &pm);
void addFusion(OpPassManager &pm);
void addBufferization(OpPassManager &pm);
void addDeallocation(OpPassManager &pm);
void addLoopsAndAddresses(OpPassManager &pm);

/// Returns whether `op` is a math op that processors have no instruction for.
bool needsMathLibrary(Operation *op);

} // namespace mlir::fpq

#endif // FPQ_TRANSFORMS_PASSES_H
