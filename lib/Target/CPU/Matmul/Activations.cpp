//===- Activations.cpp - Lays out a matmul's rows -------------------------===//

#include "Activations.h"

#include "../Parts/Shuffles.h"
#include "ActivationSource.h"
#include "fpq/Builder/Tensors.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

RowRecords::RowRecords(const Microkernel &micro, Pointer matrix, Expr rows,
                       Expr steps, Expr row) {
  int64_t tileRows = micro.blocking.stagedRows;
  Expr firstRow = row / tileRows * tileRows;
  first =
      matrix + (firstRow * steps + (row - firstRow)) * micro.getRecordBytes();
  stride = min(rows - firstRow, tileRows) * micro.getRecordBytes();
}

/// Only the first `count` of `values` are valid, and `scale` may be null.
static void writeRecord(const Microkernel &micro,
                        const ActivationRecord &record, Expr values, Expr count,
                        Expr scale) {
  if (scale && !micro.scalesSums())
    values = values * scale;
  values = select(Expr::getLaneIndices(values.getBuilder(), micro.step) <
                      count.toInt(32),
                  values, 0);

  int64_t group = micro.decoder->groupLength;
  values =
      values.shuffle(llvm::map_to_vector(llvm::seq(micro.step), [&](int64_t i) {
        return i / group * group + micro.decoder->getSourcePosition(i % group);
      }));
  record.start.store(micro.engine->convertActivations(values));
  if (!micro.scalesSums())
    return;
  if (scale)
    record.getScale().store(scale);
  record.getInitialSum().store(micro.engine->getInitialSum(values, scale));
  if (micro.weights.hasShifts())
    record.getSum().store(
        reduceLanes(values, [](Expr a, Expr b) { return a + b; }) *
        (1 / micro.activationUnit));
}

Value cpu::launchActivationLayout(ImplicitLocOpBuilder &builder,
                                  KernelLibrary &library,
                                  const Microkernel &micro, Value lhs,
                                  Expr rows, const SegmentTable *segments,
                                  bool fuses) {
  SmallVector<OpFoldResult> sizes =
      getLogicalSizes(builder, builder.getLoc(), lhs);
  Expr length = Expr::getIndex(builder, sizes.pop_back_val());
  Expr rowCount = emitProduct(builder, sizes);

  LaunchedKernel kernel(builder, "fpq_activations");
  auto source = ActivationSource::get(kernel, lhs, micro.step, fuses);
  Pointer table = segments ? kernel.addInput(segments->entries) : Pointer();
  // The number of segments, or else the rows of each matrix.
  Expr extent = kernel.addOperand(segments ? segments->count : rows);
  Expr allRows = kernel.addOperand(rowCount);
  Expr depth = kernel.addOperand(length);
  Expr tileRows = ceilDiv(kElementsPerTile, max(length, 1));
  Expr rowsPerTile = kernel.addOperand(tileRows);
  Expr bytes = rowCount * ceilDiv(length, micro.step) * micro.getRecordBytes();
  Pointer records = kernel.addResult(toSize(bytes), builder.getI8Type());

  Expr steps = ceilDiv(depth, micro.step);
  Expr begin = kernel.tile * rowsPerTile;
  emitLoop(begin, min(begin + rowsPerTile, allRows), 1, [&](Expr row) {
    RowGroup matrix = segments ? SegmentTable::find(table, extent, row)
                               : RowGroup{{}, row - row % extent, extent};
    RowRecords target(micro,
                      records + matrix.first * steps * micro.getRecordBytes(),
                      matrix.count, steps, row - matrix.first);
    emitLoop(0, depth, source->length, [&](Expr first) {
      ActivationSource::Run run = source->read(row, first, depth);
      for (int64_t offset = 0; offset < source->length; offset += micro.step) {
        Expr k = first + offset;
        emitIf(k < depth, [&] {
          writeRecord(
              micro,
              micro.getRecord(target.first + k / micro.step * target.stride),
              run.elements.slice(offset, micro.step),
              min(depth - k, micro.step), run.scale);
        });
      }
    });
  });
  return kernel.launch(library, ceilDiv(rowCount, tileRows) * min(length, 1))
      .getResult(0);
}
