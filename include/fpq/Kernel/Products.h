//===- Products.h - What targets do alike with a matmul ---------*- C++ -*-===//

#ifndef FPQ_KERNEL_PRODUCTS_H
#define FPQ_KERNEL_PRODUCTS_H

#include "fpq/Builder/Tensors.h"
#include "fpq/Dialect/FPQ.h"

namespace mlir::fpq {

/// Under a single weight, the leading dimensions are more rows.
struct ProductSizes {
  ProductSizes(ImplicitLocOpBuilder &builder, ProductOpInterface op);

  /// Of all matrices together.
  Expr rows;
  Expr columns, depth;
  /// The weight's matrices, and unless they are groups, the rows of each.
  Expr matrices, matrixRows;
};

/// Adds the products of `op`'s rows and of `getWeight(elements of weights)`,
/// over loops for the leading dimensions, M, N and K.
Value emitSumOfProducts(ImplicitLocOpBuilder &builder, ProductOpInterface op,
                        ArrayRef<IndexedTensor> weights,
                        function_ref<Expr(ArrayRef<Expr>)> getWeight);

/// Computes `op` in linalg, decoding each weight where it is used.
Value emitPlainProduct(ImplicitLocOpBuilder &builder, ProductOpInterface op);

/// Calls `choose` on each product in `module`, and gives it its weight in the
/// layout that comes back, if any. Constants are packed now.
void packWeights(
    ModuleOp module,
    function_ref<std::optional<PackedLayout>(ProductOpInterface)> choose);

/// Erases `op` and its users, which are those that its epilogue took in.
void eraseWithUsers(Operation *op);

} // namespace mlir::fpq

#endif // FPQ_KERNEL_PRODUCTS_H
