//===- ScaleTensors.cpp - A quantization's scales, as tensors -------------===//

#include "fpq/Builder/ScaleTensors.h"

#include "fpq/Builder/Codec.h"

using namespace mlir;
using namespace mlir::fpq;

Value fpq::emitGlobalScales(ImplicitLocOpBuilder &builder, QuantizeOp op,
                            ArrayRef<OpFoldResult> sizes,
                            function_ref<Value()> findMaxima) {
  if (Value given = op.getScale())
    return sizes.empty() ? given : emitGivenScales(builder, given, sizes);
  return emitMap(builder, sizes, builder.getF32Type(),
                 atSameIndex(findMaxima()), [&](ArrayRef<Expr> x) {
                   return emitChooseGlobalScale(op.getType().getScheme(),
                                                op.getOptions().rule, x[0]);
                 });
}

Value fpq::emitBlockScales(ImplicitLocOpBuilder &builder, QuantizeOp op,
                           ArrayRef<OpFoldResult> sizes, IndexedTensor maxima,
                           Value globals,
                           function_ref<Expr(Expr, Expr)> search) {
  const Scheme &scheme = op.getType().getScheme();
  const Element &scale = *scheme.getScale();
  int width = scale.getBitWidth();
  SmallVector<IndexedTensor> inputs = {maxima};
  if (globals)
    inputs.push_back(atLeadingIndices(globals, sizes.size()));
  else if (op.getScale())
    inputs.push_back(
        atSameIndex(emitGivenScales(builder, op.getScale(), sizes)));

  auto choose = [&](ArrayRef<Expr> x) {
    if (op.hasGivenBlockScales())
      return select(x[0] < f32::kInfinity, x[1].asInt(width),
                    scale.getNanCode());
    Expr global = globals ? x[1] : Expr();
    ScaleRule rule = op.getOptions().rule;
    return isSearch(rule) ? search(x[0], global)
                          : emitChooseScale(scheme, rule, x[0], global);
  };
  Type stored =
      width == 8 ? builder.getI8Type() : getTypeOf(scale, builder.getContext());
  return emitMap(builder, sizes, stored, inputs, [&](ArrayRef<Expr> x) {
    return choose(x).toInt(width).bitcast(stored);
  });
}
