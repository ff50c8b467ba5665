//===- Activations.cpp - Lays out a matmul's rows -------------------------===//

#include "Activations.h"

#include "../Parts/BitVectors.h"
#include "fpq/Builder/Codec.h"
#include "fpq/Builder/StoredTensor.h"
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

namespace {
/// Activations as the layout kernel reads them: a row's blocks are its own, and
/// hold whole steps.
struct Source {
  Element element;
  /// Null if there are no scales. It need not have the same element.
  std::optional<Scheme> scaling;
  Parts<Value> parts;
};
} // namespace

static Source getSource(ImplicitLocOpBuilder &builder, Value lhs,
                        int64_t step) {
  Scheme scheme = getSchemeOf(lhs);
  const Element &element = scheme.getElement();
  if (!isa<QuantizedTensorType>(lhs.getType()))
    return {element, std::nullopt, {lhs}};
  if (scheme.hasZeroPoints() || !liesWithinBlock(step, scheme) ||
      step * element.getBitWidth() % 8 != 0)
    return getSource(builder,
                     emitDequantize(builder, lhs, builder.getF32Type()), step);

  StoredTensor stored(builder, lhs);
  if (!scheme.getScale())
    return {element, std::nullopt, stored.getParts()};
  if (scheme.getRank() == 1 && scheme.hasPlainScales())
    return {element, scheme, stored.getParts()};

  SmallVector<OpFoldResult> sizes(stored.getSizes());
  sizes.back() = toSize(ceilDiv(Expr::getIndex(builder, sizes.back()), step));
  Value scales =
      emitGenerate(builder, sizes, builder.getF32Type(), [&](Exprs indices) {
        indices.back() = indices.back() * step;
        return stored.readScale(indices);
      });
  return {element,
          cantFail(
              Scheme::get(Element::get("i8"), {{Element::get("f32"), {step}}})),
          {stored.getParts().data, scales}};
}

/// Returns the scale over element `k` of `row`.
static Expr loadScale(const Scheme &scheme, const Parts<Pointer> &parts,
                      Expr row, Expr k, Expr depth) {
  ImplicitLocOpBuilder &builder = row.getBuilder();
  int64_t block = scheme.getRowBlockSize();
  int width = scheme.getScale()->getBitWidth();
  Expr index = block == Scheme::kWholeDim
                   ? row
                   : row * ceilDiv(depth, block) + k / block;
  return emitDecodeScale(
      scheme,
      (parts.scales + index * (width / 8)).load(builder.getIntegerType(width)),
      scheme.hasGlobalScale() ? parts.global.load(builder.getF32Type())
                              : Expr());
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
}

Value cpu::launchActivationLayout(ImplicitLocOpBuilder &builder,
                                  KernelLibrary &library,
                                  const Microkernel &micro, Value lhs,
                                  Expr rows, const SegmentTable *segments) {
  Source source = getSource(builder, lhs, micro.step);
  Value data = source.parts.data;
  SmallVector<OpFoldResult> sizes =
      getLogicalSizes(builder, builder.getLoc(), lhs);
  Expr length = Expr::getIndex(builder, sizes.pop_back_val());
  Expr rowCount = emitProduct(builder, sizes);

  LaunchedKernel kernel(builder, "fpq_activations");
  Parts<Pointer> parts{kernel.addInput(data)};
  if (source.scaling)
    parts.scales = kernel.addInput(source.parts.scales);
  if (source.parts.global)
    parts.global = kernel.addInput(source.parts.global);
  Pointer table = segments ? kernel.addInput(segments->entries) : Pointer();
  // The number of segments, or else the rows of each matrix.
  Expr extent = kernel.addOperand(segments ? segments->count : rows);
  Expr allRows = kernel.addOperand(rowCount);
  Expr depth = kernel.addOperand(length);
  Expr rowBytes = kernel.addOperand(
      emitSize(builder, data, -1) *
      (getElementTypeOrSelf(data).getIntOrFloatBitWidth() / 8));
  Expr tileRows = ceilDiv(kElementsPerTile, max(length, 1));
  Expr rowsPerTile = kernel.addOperand(tileRows);
  Expr bytes = rowCount * ceilDiv(length, micro.step) * micro.getRecordBytes();
  Pointer records = kernel.addResult(toSize(bytes), builder.getI8Type());

  int width = source.element.getBitWidth();
  Expr steps = ceilDiv(depth, micro.step);
  Expr begin = kernel.tile * rowsPerTile;
  emitLoop(begin, min(begin + rowsPerTile, allRows), 1, [&](Expr row) {
    RowGroup matrix = segments ? SegmentTable::find(table, extent, row)
                               : RowGroup{{}, row - row % extent, extent};
    RowRecords target(micro,
                      records + matrix.first * steps * micro.getRecordBytes(),
                      matrix.count, steps, row - matrix.first);
    emitLoop(0, steps, 1, [&](Expr step) {
      Expr k = step * micro.step;
      Expr count = min(depth - k, micro.step);
      Expr codes = loadCodes(
          parts.data + (row * rowBytes + step * (micro.step * width / 8)),
          count, micro.step, width);
      Expr scale = source.scaling
                       ? loadScale(*source.scaling, parts, row, k, depth)
                       : Expr();
      writeRecord(micro, micro.getRecord(target.first + step * target.stride),
                  emitDecode(source.element, codes), count, scale);
    });
  });
  return kernel.launch(library, ceilDiv(rowCount, tileRows) * min(length, 1))
      .getResult(0);
}
