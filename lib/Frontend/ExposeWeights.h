//===- ExposeWeights.h - Brings weights to their products -------*- C++ -*-===//

#ifndef FPQ_LIB_FRONTEND_EXPOSEWEIGHTS_H
#define FPQ_LIB_FRONTEND_EXPOSEWEIGHTS_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::fpq {

/// Does what `--fpq-expose-weights` does.
LogicalResult exposeWeights(ModuleOp module);

/// Gives a callee that multiplies by a constant argument a copy of it.
void specializeCalls(ModuleOp module);

/// If `op` sums products of terms that it dequantizes, replaces it with a plain
/// contraction of them. Returns the op that is left.
linalg::LinalgOp separateFactors(RewriterBase &rewriter, linalg::LinalgOp op);

} // namespace mlir::fpq

#endif // FPQ_LIB_FRONTEND_EXPOSEWEIGHTS_H
