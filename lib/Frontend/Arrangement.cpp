//===- Arrangement.cpp - A tensor with its dimensions regrouped -----------===//

#include "Arrangement.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::fpq;

Arrangement::Arrangement(ImplicitLocOpBuilder &builder, Value value,
                         ArrayRef<ReassociationIndices> groups)
    : builder(builder) {
  plan(groups, cast<ShapedType>(value.getType()).getRank());
  transposed = emitTranspose(builder, value, permutation);
  collapsed = collapse(transposed, collapsing);

  result = collapsed;
  if (expanding.size() == groups.size())
    return;
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(builder, builder.getLoc(), collapsed);
  for (auto [dim, group] : llvm::enumerate(groups))
    if (group.empty())
      sizes.insert(sizes.begin() + dim, builder.getIndexAttr(1));
  result = expand(collapsed, expanding, sizes);
}

Arrangement Arrangement::asMatrix(ImplicitLocOpBuilder &builder, Value value) {
  int64_t last = getLogicalType(value).getRank() - 1;
  return {builder,
          value,
          {llvm::to_vector<2>(llvm::seq(last)), ReassociationIndices{last}}};
}

Value Arrangement::undo(Value value) const {
  value = collapse(value, expanding);
  if (collapsed != transposed)
    value =
        expand(value, collapsing,
               tensor::getMixedSizes(builder, builder.getLoc(), transposed));
  return emitTranspose(builder, value, invertPermutationVector(permutation));
}

void Arrangement::plan(ArrayRef<ReassociationIndices> groups, int64_t rank) {
  ReassociationIndices pending;
  for (auto [dim, group] : llvm::enumerate(groups)) {
    pending.push_back(static_cast<int64_t>(dim));
    if (group.empty())
      continue;
    expanding.push_back(std::exchange(pending, {}));
    collapsing.push_back(llvm::to_vector<2>(llvm::seq<int64_t>(
        permutation.size(), permutation.size() + group.size())));
    llvm::append_range(permutation, group);
  }
  if (!expanding.empty())
    llvm::append_range(expanding.back(), pending);
  // A dimension in no group has size 1, and can join any.
  for (int64_t dim : llvm::seq(rank)) {
    if (llvm::is_contained(permutation, dim))
      continue;
    if (!collapsing.empty())
      collapsing.back().push_back(static_cast<int64_t>(permutation.size()));
    permutation.push_back(dim);
  }
}

Value Arrangement::collapse(Value value,
                            ArrayRef<ReassociationIndices> groups) const {
  if (cast<ShapedType>(value.getType()).getShape().size() == groups.size())
    return value;
  return tensor::CollapseShapeOp::create(builder, value, groups);
}

Value Arrangement::expand(Value value, ArrayRef<ReassociationIndices> groups,
                          ArrayRef<OpFoldResult> sizes) const {
  Type type = cast<ShapedType>(value.getType())
                  .clone(decomposeMixedValues(sizes).first);
  return tensor::ExpandShapeOp::create(builder, type, value, groups, sizes);
}
