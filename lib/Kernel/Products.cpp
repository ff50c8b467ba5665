//===- Products.cpp - What targets do alike with a matmul -----------------===//

#include "fpq/Kernel/Products.h"

#include "fpq/Builder/StoredTensor.h"

using namespace mlir;
using namespace mlir::fpq;

ProductSizes::ProductSizes(ImplicitLocOpBuilder &builder,
                           ProductOpInterface op) {
  SmallVector<OpFoldResult> sizes =
      getLogicalSizes(builder, op.getLoc(), op.getLhs());
  SmallVector<OpFoldResult> weightSizes =
      getLogicalSizes(builder, op.getLoc(), op.getRhs());
  depth = Expr::getIndex(builder, sizes.pop_back_val());
  rows = emitProduct(builder, sizes);
  columns = emitSize(builder, op.getRhs(), -2);
  matrices = emitProduct(builder, ArrayRef(weightSizes).drop_back(2));
  matrixRows =
      weightSizes.size() > 2 ? Expr::getIndex(builder, sizes.back()) : rows;
}

Exprs fpq::emitForEachGroup(ImplicitLocOpBuilder &builder, GroupedMatmulOp op,
                            ArrayRef<Expr> state,
                            function_ref<Exprs(RowGroup, Exprs)> body) {
  Expr rows = emitSize(builder, op.getLhs(), 0);
  Exprs carried(state);
  carried.push_back(rows.like(0));
  carried = emitLoop(0, emitSize(builder, op.getGroupSizes(), 0), 1, carried,
                     [&](Expr expert, Exprs values) {
                       Expr first = values.pop_back_val();
                       Expr count = emitIndexCast(
                           emitExtract(op.getGroupSizes(), expert));
                       emitAssert(count <= rows - first,
                                  "a group size is negative, or the sizes sum "
                                  "to more than the number of rows",
                                  "group {} has {}, with {} left",
                                  {expert, count, rows - first});
                       values = body({expert, first, count}, values);
                       values.push_back(first + count);
                       return values;
                     });
  Expr sum = carried.pop_back_val();
  emitAssert(isEqual(sum, rows),
             "the group sizes sum to less than the number of rows", "{} of {}",
             {sum, rows});
  return carried;
}

RowGroup RowGroup::load(Pointer table, Expr index) {
  ImplicitLocOpBuilder &builder = index.getBuilder();
  RowGroup group;
  for (auto [position, field] : llvm::enumerate(kFields))
    group.*field = (table + (index * kFields.size() + position) * 8)
                       .load(builder.getI64Type())
                       .to(builder.getIndexType());
  return group;
}

Value fpq::emitSumOfProducts(ImplicitLocOpBuilder &builder,
                             ProductOpInterface op,
                             ArrayRef<IndexedTensor> weights,
                             function_ref<Expr(ArrayRef<Expr>)> getWeight) {
  RankedTensorType type = getLogicalType(op.getInit());
  int64_t rank = type.getRank();
  auto loops = AffineMap::getMultiDimIdentityMap(rank + 1, op.getContext());
  Type f32 = builder.getF32Type();
  SmallVector<IndexedTensor> inputs = {
      {emitDequantize(builder, op.getLhs(), f32), loops.dropResult(rank - 1)}};
  llvm::append_range(inputs, weights);
  IndexedTensor init{emitConvert(builder, op.getInit(), f32),
                     loops.dropResult(rank)};
  Value sums = emitReduce(builder, inputs, init, [&](ArrayRef<Expr> x) {
    return x.back() + x.front() * getWeight(x.drop_front().drop_back());
  });
  return emitConvert(builder, sums, type.getElementType());
}

/// Returns each row's expert in i64, since IREE takes no tensor of `index`. One
/// extra entry makes sure that the group sizes are checked even with no row.
static Value findExperts(ImplicitLocOpBuilder &builder, GroupedMatmulOp op) {
  Expr count = emitSize(builder, op.getLhs(), 0) + 1;
  return emitGenerate(
      builder, toSize(count), builder.getI64Type(), [&](const Exprs &row) {
        auto keepIfInside = [&](RowGroup group, const Exprs &found) {
          return Exprs{select(row[0] - group.first < group.count, group.expert,
                              found[0])};
        };
        return emitForEachGroup(builder, op, row[0].like(0), keepIfInside)[0]
            .toInt(64);
      });
}

Value fpq::emitPlainProduct(ImplicitLocOpBuilder &builder,
                            ProductOpInterface op) {
  auto grouped = dyn_cast<GroupedMatmulOp>(*op);
  Value experts = grouped ? findExperts(builder, grouped) : nullptr;
  std::optional<StoredTensor> stored;
  if (isa<QuantizedTensorType>(op.getRhs().getType()))
    stored.emplace(builder, op.getRhs());
  return emitSumOfProducts(builder, op, {}, [&](ArrayRef<Expr>) {
    Exprs indices =
        emitLoopIndices(builder, getLogicalType(op.getInit()).getRank() + 1);
    if (grouped)
      indices[0] = emitExtract(experts, indices[0]).toIndex();
    else
      indices.erase(indices.end() - 3);
    auto weight =
        ArrayRef(indices).take_back(getLogicalType(op.getRhs()).getRank());
    return stored ? stored->readValue(weight)
                  : emitExtract(op.getRhs(), weight).toF32();
  });
}
