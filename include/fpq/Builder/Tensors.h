//===- Tensors.h - Builders for linalg on tensors ---------------*- C++ -*-===//

#ifndef FPQ_BUILDER_TENSORS_H
#define FPQ_BUILDER_TENSORS_H

#include "fpq/Builder/Dialects.h"
#include "fpq/Builder/Expr.h"

namespace mlir::fpq {

/// A tensor, and how an op's loops index it.
struct IndexedTensor {
  Value tensor;
  AffineMap map;
};

/// Pairs `tensor` with the identity map.
IndexedTensor atSameIndex(Value tensor);
/// Pairs `tensor` with the map that takes the first of an op's `loops`.
IndexedTensor atLeadingIndices(Value tensor, int64_t loops);

/// In a linalg body, returns the indices of its first loops.
Exprs emitLoopIndices(ImplicitLocOpBuilder &builder, int64_t loops);

/// Builds the tensor whose elements are `body` of the elements of `inputs`.
Value emitMap(ImplicitLocOpBuilder &builder, ArrayRef<OpFoldResult> sizes,
              Type elementType, ArrayRef<IndexedTensor> inputs,
              function_ref<Expr(ArrayRef<Expr>)> body);

/// Builds the tensor whose elements are `body` of their indices.
Value emitGenerate(ImplicitLocOpBuilder &builder, ArrayRef<OpFoldResult> sizes,
                   Type elementType, function_ref<Expr(Exprs)> body);

/// Updates each element of `init` with `body(inputs..., element)`, over the
/// loops that do not index it.
Value emitReduce(ImplicitLocOpBuilder &builder, ArrayRef<IndexedTensor> inputs,
                 IndexedTensor init, function_ref<Expr(ArrayRef<Expr>)> body);

Value emitZeros(ImplicitLocOpBuilder &builder, ArrayRef<OpFoldResult> sizes,
                Type elementType);

/// Returns scales of `sizes`, from a tensor of them or a single one.
Value emitGivenScales(ImplicitLocOpBuilder &builder, Value given,
                      ArrayRef<OpFoldResult> sizes);

/// Converts a float tensor's elements to `elementType`.
Value emitConvert(ImplicitLocOpBuilder &builder, Value tensor,
                  Type elementType);

/// Returns the tensor whose i-th dimension is `permutation[i]` of `tensor`.
Value emitTranspose(ImplicitLocOpBuilder &builder, Value tensor,
                    ArrayRef<int64_t> permutation);

/// Pads `tensor` with zeros to `sizes`, or cuts it down to them.
Value emitPad(ImplicitLocOpBuilder &builder, Value tensor,
              ArrayRef<OpFoldResult> sizes);
Value emitCrop(ImplicitLocOpBuilder &builder, Value tensor,
               ArrayRef<OpFoldResult> sizes);

/// Splits each dimension with a `blocks` entry above 0 into a count and a block
/// of that size, padding the last block with zeros.
Value emitSplitIntoBlocks(ImplicitLocOpBuilder &builder, Value tensor,
                          ArrayRef<int64_t> blocks);
/// The inverse, which keeps the padding.
Value emitJoinBlocks(ImplicitLocOpBuilder &builder, Value tensor,
                     ArrayRef<int64_t> blocks);

Expr emitExtract(Value tensor, ArrayRef<Expr> indices);

/// Returns the row-major position of `indices` in a tensor of `sizes`.
Expr emitFlatIndex(ArrayRef<Expr> indices, ArrayRef<OpFoldResult> sizes);
/// The inverse.
Exprs emitIndicesAt(Expr position, ArrayRef<Expr> sizes);
Expr emitProduct(ImplicitLocOpBuilder &builder, ArrayRef<OpFoldResult> sizes);
/// Returns one size of a float or quantized tensor; -1 is the last.
Expr emitSize(ImplicitLocOpBuilder &builder, Value tensor, int64_t dim);

/// Fails at run time if a size is negative, or if there would be more elements
/// than a tensor may have. `name` is the op that is to blame.
void assertValidShape(ImplicitLocOpBuilder &builder, ArrayRef<Expr> sizes,
                      const Twine &name);

/// Returns `sizes`, or the sizes of the loops of `op`, as indices.
Exprs toIndices(ImplicitLocOpBuilder &builder, ArrayRef<OpFoldResult> sizes);
Exprs emitLoopSizes(ImplicitLocOpBuilder &builder, linalg::LinalgOp op);

/// Returns the constant tensor of `values`, which have the size of `type`.
template <typename T>
Value emitTable(ImplicitLocOpBuilder &builder, Type type, ArrayRef<T> values) {
  return arith::ConstantOp::create(
      builder, DenseElementsAttr::get(
                   RankedTensorType::get(values.size(), type), values));
}

/// Returns a size that is known at compile time as an attribute.
OpFoldResult toSize(Expr size);

} // namespace mlir::fpq

#endif // FPQ_BUILDER_TENSORS_H
