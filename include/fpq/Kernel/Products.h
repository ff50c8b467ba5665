//===- Products.h - What targets do alike with a matmul ---------*- C++ -*-===//

#ifndef FPQ_KERNEL_PRODUCTS_H
#define FPQ_KERNEL_PRODUCTS_H

#include "fpq/Builder/Memory.h"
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

/// The rows [first, first + count), which all go with one expert.
struct RowGroup {
  Expr expert;
  Expr first;
  Expr count;

  /// A table of groups holds these in order, as i64.
  static constexpr std::array kFields = {&RowGroup::expert, &RowGroup::first,
                                         &RowGroup::count};
  static RowGroup load(Pointer table, Expr index);
};

/// Builds `state = body(group, state)` for each group of `op`, in order. Fails
/// at run time, before `body` sees it, on a size that is out of range.
Exprs emitForEachGroup(ImplicitLocOpBuilder &builder, GroupedMatmulOp op,
                       ArrayRef<Expr> state,
                       function_ref<Exprs(RowGroup, Exprs)> body);

/// Adds the products of `op`'s rows and of `getWeight(elements of weights)`,
/// over loops for the leading dimensions, M, N and K.
Value emitSumOfProducts(ImplicitLocOpBuilder &builder, ProductOpInterface op,
                        ArrayRef<IndexedTensor> weights,
                        function_ref<Expr(ArrayRef<Expr>)> getWeight);

/// Computes `op` in linalg, decoding each weight where it is used. The caller
/// checks the sizes.
Value emitPlainProduct(ImplicitLocOpBuilder &builder, ProductOpInterface op);

} // namespace mlir::fpq

#endif // FPQ_KERNEL_PRODUCTS_H
