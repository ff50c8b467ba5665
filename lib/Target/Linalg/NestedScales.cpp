//===- NestedScales.cpp - Double quantization -----------------------------===//

#include "Lowerings.h"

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
  Value numbers = emitReduce(
      builder, atSameIndex(flat),
      atLeadingIndices(emitZeros(builder, {}, builder.getI64Type()), 1),
      [](ArrayRef<Expr> x) { return x[1] + (isNan(x[0]) ^ 1).toInt(64); });
  parts.nestedOffset =
      emitMap(builder, {}, f32, atSameIndex(numbers), [&](ArrayRef<Expr> x) {
        Exprs sum = emitLoop(
            0, count, 1, Expr::getConstant(builder, f64, 0),
            [&](Expr index, const Exprs &sum) {
              Expr scale = emitExtract(flat, index);
              return Exprs{sum[0] + select(isNan(scale), 0, scale).to(f64)};
            });
        return (sum[0] / max(x[0], 1).to(f64)).toF32();
      });
  auto needsNan = [&](Expr finite) { return finite < count.toInt(64); };

  Scheme inner = scheme.getSchemeOfNestedScales();
  Value centered = emitMap(
      builder, toSize(count), f32,
      {atSameIndex(flat), atLeadingIndices(parts.nestedOffset, 1)},
      [&](ArrayRef<Expr> x) { return select(isNan(x[0]), 0, x[0] - x[1]); });
  auto quantize = QuantizeOp::create(
      builder, QuantizedTensorType::get(getLogicalType(centered), inner),
      centered);
  auto codes = Parts<Value>::fromList(
      inner, DisassembleOp::create(builder, lowerToLinalg(builder, quantize))
                 .getParts());
  quantize.erase();
  parts.nestedScales = codes.scales;

  parts.scales = emitMap(
      builder, sizes, builder.getI8Type(),
      {atSameIndex(scales), atLeadingIndices(numbers, sizes.size())},
      [&](ArrayRef<Expr> x) {
        Expr code = emitExtract(
            codes.data,
            emitFlatIndex(emitLoopIndices(builder, sizes.size()), sizes));
        code = select(needsNan(x[1]) & isEqual(code, kNestedNanCode), code - 1,
                      code);
        return select(isNan(x[0]), kNestedNanCode, code);
      });

  Value table = emitTable(builder, f32, inner.getElement().getCodebookValues());
  parts.nestedMap = emitMap(
      builder, getLogicalSizes(builder, builder.getLoc(), table), f32,
      {atSameIndex(table), atLeadingIndices(numbers, 1)},
      [&](ArrayRef<Expr> x) {
        return select(needsNan(x[1]) & isEqual(emitLoopIndices(builder, 1)[0],
                                               kNestedNanCode),
                      std::numeric_limits<double>::quiet_NaN(), x[0]);
      });
}
