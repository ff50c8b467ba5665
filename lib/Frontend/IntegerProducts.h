//===- IntegerProducts.h - Exact products of small integers -----*- C++ -*-===//

#ifndef FPQ_LIB_FRONTEND_INTEGERPRODUCTS_H
#define FPQ_LIB_FRONTEND_INTEGERPRODUCTS_H

#include "Weight.h"

namespace mlir::fpq {

/// Returns whether `value`, in a linalg body, is an integer of up to 8 bits
/// less any zero point.
bool isSmallInteger(Value value);

/// Replaces a contraction of such integers with `fpq.matmul`s that give the
/// same bits, and adds those to `products`. The error says why it is left
/// alone.
llvm::Error
raiseIntegerProduct(RewriterBase &rewriter, WeightedContraction &match,
                    SmallVectorImpl<Operation *> *products = nullptr);

} // namespace mlir::fpq

#endif // FPQ_LIB_FRONTEND_INTEGERPRODUCTS_H
