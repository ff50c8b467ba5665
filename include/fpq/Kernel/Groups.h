//===- Groups.h - The rows of a grouped matmul ------------------*- C++ -*-===//

#ifndef FPQ_KERNEL_GROUPS_H
#define FPQ_KERNEL_GROUPS_H

#include "fpq/Builder/Memory.h"
#include "fpq/Dialect/FPQ.h"

namespace mlir::fpq {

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

} // namespace mlir::fpq

#endif // FPQ_KERNEL_GROUPS_H
