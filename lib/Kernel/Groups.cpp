//===- Groups.cpp - The rows of a grouped matmul --------------------------===//

#include "fpq/Kernel/Groups.h"

#include "fpq/Builder/Tensors.h"

using namespace mlir;
using namespace mlir::fpq;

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
