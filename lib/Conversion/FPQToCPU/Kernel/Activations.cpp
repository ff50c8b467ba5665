//===- Activations.cpp - Lays out the left operand ------------------------===//

#include "Activations.h"

#include "fpq/Codegen/StoredTensor.h"
#include "fpq/Codegen/Tensors.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

/// Less work than this is not worth handing to another thread.
static constexpr int64_t kElementsPerTile = 16384;

RowRecords::RowRecords(const KernelPlan &plan, Pointer matrix, Expr rows,
                       Expr steps, Expr row) {
  int64_t tileRows = plan.schedule.stagedRows;
  Expr firstRow = row / tileRows * tileRows;
  first =
      matrix + (firstRow * steps + (row - firstRow)) * plan.getRecordBytes();
  stride = min(rows - firstRow, tileRows) * plan.getRecordBytes();
}

static void writeRecord(const KernelPlan &plan, const ActivationRecord &record,
                        Expr values, Expr scale) {
  int64_t group = plan.decoder->groupLength;
  auto order = llvm::map_to_vector(llvm::seq(plan.step), [&](int64_t i) {
    return i / group * group + plan.decoder->getSourcePosition(i % group);
  });
  values = values.to(plan.engine->getActivationType(values.getBuilder()))
               .shuffle(order);
  record.start.store(values);
  if (!plan.multipliesBytes())
    return;
  record.getScale().store(scale);
  record.getInitialSum().store(plan.engine->getInitialSum(values));
}

static func::FuncOp buildKernel(Location loc, const KernelPlan &plan,
                                Type valueType) {
  KernelFunction kernel(loc, "fpq_activations");
  Pointer values = kernel.addBuffer();
  Pointer scales = plan.multipliesBytes() ? kernel.addBuffer() : Pointer();
  Expr allRows = kernel.addIndex();
  Expr rows = kernel.addIndex();
  Expr depth = kernel.addIndex();
  Expr rowStride = kernel.addIndex();
  Expr rowsPerTile = kernel.addIndex();
  Pointer records = kernel.addBuffer();

  int64_t valueBytes = valueType.getIntOrFloatBitWidth() / 8;
  Expr steps = ceilDiv(depth, plan.step);
  Expr begin = kernel.tile * rowsPerTile;
  emitLoop(begin, min(begin + rowsPerTile, allRows), 1, [&](Expr index) {
    Expr row = index % rows;
    Pointer matrix = records + (index - row) * steps * plan.getRecordBytes();
    RowRecords target(plan, matrix, rows, steps, row);
    emitLoop(0, steps, 1, [&](Expr step) {
      Expr k = step * plan.step;
      Pointer source = values + (index * rowStride + k) * valueBytes;
      Expr scale;
      if (plan.multipliesBytes())
        scale = (scales + (index * steps + step) * 4)
                    .load(kernel.builder.getF32Type());
      writeRecord(plan, plan.getRecord(target.first + step * target.stride),
                  source.loadFirst(depth - k, valueType, plan.step), scale);
    });
  });
  return kernel.finish();
}

/// Returns `lhs` as i8 multiples of its unit, and an f32 scale for each step.
/// For `int8` these are its very parts.
static SmallVector<Value> getBytesAndScales(ImplicitLocOpBuilder &builder,
                                            const KernelPlan &plan, Value lhs) {
  StoredTensor stored(builder, lhs);
  const Scheme &scheme = *getScheme(lhs);
  Value bytes = stored.getParts().data;
  if (scheme.getElement().getKind() != Element::Kind::Integer ||
      scheme.getElement().getBitWidth() != 8)
    bytes = emitGenerate(
        builder, stored.getSizes(), builder.getI8Type(),
        [&](const Exprs &indices) {
          Expr value = stored.readElement(indices);
          return (value / plan.activationUnit).toSigned(builder.getI8Type());
        });

  Value scales = stored.getParts().scales;
  if (scheme.getBlock() == ArrayRef(plan.step) && !scheme.hasGlobalScale() &&
      getElementTypeOrSelf(scales).isF32())
    return {bytes, scales};
  SmallVector<OpFoldResult> sizes(stored.getSizes());
  sizes.back() =
      toSize(ceilDiv(Expr::getIndex(builder, sizes.back()), plan.step));
  scales =
      emitGenerate(builder, sizes, builder.getF32Type(), [&](Exprs indices) {
        indices.back() = indices.back() * plan.step;
        return stored.readScale(indices);
      });
  return {bytes, scales};
}

Value cpu::launchActivationLayout(ImplicitLocOpBuilder &builder,
                                  KernelLibrary &library,
                                  const KernelPlan &plan, Value lhs,
                                  Expr matrices, Expr rows) {
  SmallVector<Value> inputs = {lhs};
  if (plan.multipliesBytes())
    inputs = getBytesAndScales(builder, plan, lhs);
  else if (getScheme(lhs))
    inputs = {emitDequantize(builder, lhs, builder.getF32Type())};

  auto getLastSize = [&](Value tensor) {
    int64_t last = getLogicalType(tensor).getRank() - 1;
    return Expr::getIndex(
        builder, getLogicalSize(builder, builder.getLoc(), tensor, last));
  };
  Expr depth = getLastSize(lhs);
  Expr allRows = matrices * rows;
  Expr rowsPerTile = ceilDiv(kElementsPerTile, max(depth, 1));
  llvm::append_values(inputs, allRows, rows, depth, getLastSize(inputs.front()),
                      rowsPerTile);

  Expr bytes = allRows * ceilDiv(depth, plan.step) * plan.getRecordBytes();
  Value records = tensor::EmptyOp::create(builder, ArrayRef(toSize(bytes)),
                                          builder.getI8Type());
  StringRef kernel = library.add(buildKernel(
      builder.getLoc(), plan, getElementTypeOrSelf(inputs.front())));
  return LaunchOp::create(builder, records.getType(), kernel,
                          ceilDiv(allRows, rowsPerTile), /*scratch_bytes=*/0,
                          inputs, records)
      .getResult(0);
}
