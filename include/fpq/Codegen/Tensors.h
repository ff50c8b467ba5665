//===- Tensors.h - Builders for linalg on tensors ---------------*- C++ -*-===//

#ifndef FPQ_CODEGEN_TENSORS_H
#define FPQ_CODEGEN_TENSORS_H

#include "fpq/Codegen/Expr.h"

namespace mlir::fpq {

/// A tensor, and how an op's loops index it.
struct IndexedTensor {
  Value tensor;
  AffineMap map;
};

/// Returns `tensor` as an op with the same loops as its dimensions reads it.
IndexedTensor atSameIndex(Value tensor);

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

/// Converts a float tensor's elements to `elementType`.
Value emitConvert(ImplicitLocOpBuilder &builder, Value tensor,
                  Type elementType);

/// Pads `tensor` with zeros to `sizes`, or cuts it down to them.
Value emitPad(ImplicitLocOpBuilder &builder, Value tensor,
              ArrayRef<OpFoldResult> sizes);
Value emitCrop(ImplicitLocOpBuilder &builder, Value tensor,
               ArrayRef<OpFoldResult> sizes);

/// Splits each dimension with a `blocks` entry above 0 into a count and a block
/// of that size, padding the last block with zeros.
Value emitSplitIntoBlocks(ImplicitLocOpBuilder &builder, Value tensor,
                          ArrayRef<int64_t> blocks);
/// The inverse, but for the padding.
Value emitJoinBlocks(ImplicitLocOpBuilder &builder, Value tensor,
                     ArrayRef<int64_t> blocks);

Expr emitExtract(Value tensor, ArrayRef<Expr> indices);

/// Returns a size that is known at compile time as an attribute.
OpFoldResult toSize(Expr size);

} // namespace mlir::fpq

#endif // FPQ_CODEGEN_TENSORS_H
