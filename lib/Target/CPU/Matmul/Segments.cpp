//===- Segments.cpp - The rows of a grouped matmul ------------------------===//

#include "Segments.h"

#include "fpq/Builder/Tensors.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

static constexpr int64_t kFieldCount = RowGroup::kFields.size();

SegmentTable SegmentTable::build(ImplicitLocOpBuilder &builder,
                                 GroupedMatmulOp op, Expr maxRows) {
  Expr capacity = emitSize(builder, op.getGroupSizes(), 0) +
                  emitSize(builder, op.getLhs(), 0) / maxRows;
  Expr empty(builder, tensor::EmptyOp::create(
                          builder, ArrayRef(toSize(capacity * kFieldCount)),
                          builder.getI64Type()));
  Exprs table = emitForEachGroup(
      builder, op, {empty, capacity.like(0)},
      [&](RowGroup group, const Exprs &table) {
        return emitLoop(
            0, ceilDiv(group.count, maxRows), 1, table,
            [&](Expr piece, const Exprs &table) {
              RowGroup segment{group.expert, group.first + piece * maxRows,
                               min(group.count - piece * maxRows, maxRows)};
              Expr entries = table[0];
              for (auto [index, field] : llvm::enumerate(RowGroup::kFields))
                entries = entries.make<tensor::InsertOp>(
                    (segment.*field).toInt(64), entries,
                    ValueRange{Value(table[1] * kFieldCount + index)});
              return Exprs{entries, table[1] + 1};
            });
      });
  return {table[0], table[1]};
}

RowGroup SegmentTable::find(Pointer table, Expr count, Expr row) {
  Exprs last =
      emitLoop(1, count, 1, row.like(0), [&](Expr index, const Exprs &found) {
        return Exprs{
            select(RowGroup::load(table, index).first <= row, index, found[0])};
      });
  return RowGroup::load(table, last[0]);
}
