//===- Quantize.h - Quantizes chosen ops ------------------------*- C++ -*-===//

#ifndef FPQ_LIB_FRONTEND_QUANTIZE_H
#define FPQ_LIB_FRONTEND_QUANTIZE_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::fpq {

/// Does what `--fpq-quantize` does with `options`, but only to `ops`, which are
/// in `module`. Returns the products and the gathers that have taken their
/// places.
FailureOr<SmallVector<Operation *>> quantizeOps(RewriterBase &rewriter,
                                                ModuleOp module,
                                                ArrayRef<Operation *> ops,
                                                StringRef options);

} // namespace mlir::fpq

#endif // FPQ_LIB_FRONTEND_QUANTIZE_H
