//===- Products.cpp - The matmuls in linalg -------------------------------===//

#include "Lowerings.h"

#include "fpq/Codegen/Groups.h"
#include "fpq/Dialect/Transforms/Sizes.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::fpq;

/// Adds the products of `op`'s rows and of `getWeight(element of rhs)`, over
/// loops for the leading dimensions, M, N and K.
static Value sumProducts(ImplicitLocOpBuilder &builder, ProductOpInterface op,
                         IndexedTensor rhs,
                         function_ref<Expr(Expr)> getWeight) {
  RankedTensorType type = getLogicalType(op.getInit());
  int64_t rank = type.getRank();
  auto loops = AffineMap::getMultiDimIdentityMap(rank + 1, op.getContext());
  Type f32 = builder.getF32Type();
  IndexedTensor lhs{emitDequantize(builder, op.getLhs(), f32),
                    loops.dropResult(rank - 1)};
  IndexedTensor init{emitConvert(builder, op.getInit(), f32),
                     loops.dropResult(rank)};
  Value sums = emitReduce(builder, {lhs, rhs}, init, [&](ArrayRef<Expr> x) {
    return x[2] + x[0] * getWeight(x[1]);
  });
  return emitConvert(builder, sums, type.getElementType());
}

Value fpq::lowerToLinalg(ImplicitLocOpBuilder &builder, MatmulOp op) {
  assertSharedSizes(builder, op);
  int64_t rank = op.getType().getRank();
  AffineMap map = AffineMap::getMultiDimIdentityMap(rank + 1, op.getContext())
                      .dropResult(rank - 2)
                      .getMinorSubMap(getLogicalType(op.getRhs()).getRank());
  return sumProducts(
      builder, op,
      {emitDequantize(builder, op.getRhs(), builder.getF32Type()), map},
      [](Expr weight) { return weight; });
}

Value fpq::lowerToLinalg(ImplicitLocOpBuilder &builder, GroupedMatmulOp op) {
  assertSharedSizes(builder, op);
  Expr empty(builder,
             tensor::EmptyOp::create(
                 builder, ArrayRef(toSize(emitSize(builder, op.getLhs(), 0))),
                 builder.getIndexType()));
  Exprs experts = emitForEachGroup(
      builder, op, empty, [](RowGroup group, const Exprs &tensors) {
        return emitLoop(
            group.first, group.first + group.count, 1, tensors,
            [&](Expr row, const Exprs &tensors) {
              return Exprs{row.make<tensor::InsertOp>(group.expert, tensors[0],
                                                      ValueRange{Value(row)})};
            });
      });

  std::optional<StoredTensor> stored;
  if (isa<QuantizedTensorType>(op.getRhs().getType()))
    stored.emplace(builder, op.getRhs());
  return sumProducts(
      builder, op, atLeadingIndices(experts[0], 3), [&](Expr expert) {
        Exprs indices = emitLoopIndices(builder, 3);
        indices[0] = expert;
        return stored ? stored->readValue(indices)
                      : emitExtract(op.getRhs(), indices).toF32();
      });
}
