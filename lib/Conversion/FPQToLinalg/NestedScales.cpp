//===- NestedScales.cpp - Double quantization -----------------------------===//

#include "Lowerings.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::fpq;

void fpq::nestScales(ImplicitLocOpBuilder &builder, const Scheme &scheme,
                     Parts<Value> &parts) {
  Value scales = parts.scales;
  SmallVector<OpFoldResult> sizes =
      getLogicalSizes(builder, builder.getLoc(), scales);
  ReassociationIndices all =
      llvm::to_vector<2>(llvm::seq<int64_t>(sizes.size()));
  Value flat = builder.createOrFold<tensor::CollapseShapeOp>(
      scales, ArrayRef<ReassociationIndices>(all));
  Expr count = emitSize(builder, flat, 0);

  // A plain loop keeps the order of the sum.
  Type f32 = builder.getF32Type();
  Type f64 = builder.getF64Type();
  Exprs totals = emitLoop(
      0, count, 1, {Expr::getConstant(builder, f64, 0), count.like(0)},
      [&](Expr index, const Exprs &totals) {
        Expr scale = emitExtract(flat, index);
        return Exprs{totals[0] + select(isNan(scale), 0, scale).to(f64),
                     select(isNan(scale), totals[1], totals[1] + 1)};
      });
  Expr offset = (totals[0] / max(totals[1], 1).toInt(64).to(f64)).toF32();
  Expr needsNan = totals[1] < count;
  parts.nestedOffset = tensor::FromElementsOp::create(
      builder, RankedTensorType::get({}, f32), ValueRange{Value(offset)});

  Scheme inner = scheme.getSchemeOfNestedScales();
  Value centered = emitMap(
      builder, toSize(count), f32, atSameIndex(flat),
      [&](ArrayRef<Expr> x) { return select(isNan(x[0]), 0, x[0] - offset); });
  auto quantize = QuantizeOp::create(
      builder, QuantizedTensorType::get(getLogicalType(centered), inner),
      centered);
  auto codes = Parts<Value>::fromList(
      inner, DisassembleOp::create(builder, lowerToLinalg(builder, quantize))
                 .getParts());
  quantize.erase();
  parts.nestedScales = codes.scales;

  parts.scales = emitMap(
      builder, sizes, builder.getI8Type(), atSameIndex(scales),
      [&](ArrayRef<Expr> x) {
        Expr code = emitExtract(
            codes.data,
            emitFlatIndex(emitLoopIndices(builder, sizes.size()), sizes));
        code = select(needsNan & isEqual(code, kNestedNanCode), code - 1, code);
        return select(isNan(x[0]), kNestedNanCode, code);
      });

  ArrayRef<float> map = inner.getElement().getCodebookValues();
  Value table = arith::ConstantOp::create(
      builder,
      DenseElementsAttr::get(RankedTensorType::get(map.size(), f32), map));
  Expr entry = select(needsNan, std::numeric_limits<double>::quiet_NaN(),
                      offset.like(map[kNestedNanCode]));
  parts.nestedMap = tensor::InsertOp::create(
      builder, entry, table, ValueRange{Value(count.like(kNestedNanCode))});
}
