//===- Activations.cpp - Lays out a matmul's rows -------------------------===//

#include "Activations.h"

#include "BitVectors.h"
#include "fpq/Builder/Codec.h"
#include "fpq/Builder/StoredTensor.h"
#include "fpq/Builder/Tensors.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

RowRecords::RowRecords(const KernelPlan &plan, Pointer matrix, Expr rows,
                       Expr steps, Expr row) {
  int64_t tileRows = plan.schedule.stagedRows;
  Expr firstRow = row / tileRows * tileRows;
  first =
      matrix + (firstRow * steps + (row - firstRow)) * plan.getRecordBytes();
  stride = min(rows - firstRow, tileRows) * plan.getRecordBytes();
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

/// `values` has `count` elements that count, and `scale` may be null.
static void writeRecord(const KernelPlan &plan, const ActivationRecord &record,
                        Expr values, Expr count, Expr scale) {
  if (scale && !plan.scalesSums())
    values = values * scale;
  values = select(Expr::getLaneIndices(values.getBuilder(), plan.step) <
                      count.toInt(32),
                  values, 0);

  int64_t group = plan.decoder->groupLength;
  values =
      values.shuffle(llvm::map_to_vector(llvm::seq(plan.step), [&](int64_t i) {
        return i / group * group + plan.decoder->getSourcePosition(i % group);
      }));
  record.start.store(plan.engine->convertActivations(values));
  if (!plan.scalesSums())
    return;
  if (scale)
    record.getScale().store(scale);
  record.getInitialSum().store(plan.engine->getInitialSum(values, scale));
}

static func::FuncOp buildKernel(Location loc, const KernelPlan &plan,
                                const Source &source, bool isGrouped) {
  KernelFunction kernel(loc, "fpq_activations");
  Parts<Pointer> parts{kernel.addBuffer()};
  if (source.scaling) {
    auto members = Parts<Pointer>::getMembers(*source.scaling);
    for (auto member : llvm::drop_begin(members))
      parts.*member = kernel.addBuffer();
  }
  Pointer segments = isGrouped ? kernel.addBuffer() : Pointer();
  // The number of segments, or else the rows of each matrix.
  Expr division = kernel.addIndex();
  Expr allRows = kernel.addIndex();
  Expr depth = kernel.addIndex();
  Expr rowBytes = kernel.addIndex();
  Expr rowsPerTile = kernel.addIndex();
  Pointer records = kernel.addBuffer();

  int width = source.element.getBitWidth();
  Expr steps = ceilDiv(depth, plan.step);
  Expr begin = kernel.tile * rowsPerTile;
  emitLoop(begin, min(begin + rowsPerTile, allRows), 1, [&](Expr row) {
    RowGroup matrix = isGrouped ? SegmentTable::find(segments, division, row)
                                : RowGroup{{}, row - row % division, division};
    RowRecords target(plan,
                      records + matrix.first * steps * plan.getRecordBytes(),
                      matrix.count, steps, row - matrix.first);
    emitLoop(0, steps, 1, [&](Expr step) {
      Expr k = step * plan.step;
      Expr count = min(depth - k, plan.step);
      Expr codes = loadCodes(
          parts.data + (row * rowBytes + step * (plan.step * width / 8)), count,
          plan.step, width);
      Expr scale = source.scaling
                       ? loadScale(*source.scaling, parts, row, k, depth)
                       : Expr();
      writeRecord(plan, plan.getRecord(target.first + step * target.stride),
                  emitDecode(source.element, codes), count, scale);
    });
  });
  return kernel.finish();
}

Value cpu::launchActivationLayout(ImplicitLocOpBuilder &builder,
                                  KernelLibrary &library,
                                  const KernelPlan &plan, Value lhs, Expr rows,
                                  const SegmentTable *segments) {
  Source source = getSource(builder, lhs, plan.step);
  Value data = source.parts.data;
  SmallVector<Value> inputs = source.scaling
                                  ? source.parts.toList(*source.scaling)
                                  : SmallVector<Value>{data};
  if (segments)
    inputs.push_back(segments->entries);

  SmallVector<OpFoldResult> sizes =
      getLogicalSizes(builder, builder.getLoc(), lhs);
  Expr depth = Expr::getIndex(builder, sizes.pop_back_val());
  Expr allRows = emitProduct(builder, sizes);
  Expr rowBytes = emitSize(builder, data, -1) *
                  (getElementTypeOrSelf(data).getIntOrFloatBitWidth() / 8);
  Expr rowsPerTile = ceilDiv(kElementsPerTile, max(depth, 1));
  llvm::append_values(inputs, segments ? segments->count : rows, allRows, depth,
                      rowBytes, rowsPerTile);

  Expr bytes = allRows * ceilDiv(depth, plan.step) * plan.getRecordBytes();
  Value records = tensor::EmptyOp::create(builder, ArrayRef(toSize(bytes)),
                                          builder.getI8Type());
  StringRef kernel = library.add(
      buildKernel(builder.getLoc(), plan, source, segments != nullptr));
  Expr tiles = ceilDiv(allRows, rowsPerTile) * min(depth, 1);
  return LaunchOp::create(builder, records.getType(), kernel, tiles,
                          /*scratch_bytes=*/0, inputs, records)
      .getResult(0);
}
