//===- Hadamard.cpp - fpq.hadamard in linalg ------------------------------===//

#include "Lowerings.h"
#include "fpq/Builder/Codec.h"
#include "fpq/Builder/Sizes.h"

using namespace mlir;
using namespace mlir::fpq;

Value fpq::lowerToLinalg(ImplicitLocOpBuilder &builder, HadamardOp op) {
  assertWholeRuns(builder, op);
  SmallVector<OpFoldResult> sizes =
      getLogicalSizes(builder, op.getLoc(), op.getInput());
  auto size = static_cast<int64_t>(op.getSize());
  Type f32 = builder.getF32Type();
  Value values = emitConvert(builder, op.getInput(), f32);

  if (std::optional<ArrayRef<int8_t>> signs = op.getSigns()) {
    Value table = emitTable(builder, builder.getI8Type(), *signs);
    values = emitMap(
        builder, sizes, f32, atSameIndex(values), [&](ArrayRef<Expr> x) {
          return x[0] *
                 emitExtract(table,
                             emitLoopIndices(builder, sizes.size()).back() %
                                 size)
                     .toSigned(f32);
        });
  }
  for (int64_t distance = 1; distance < size; distance *= 2)
    values = emitGenerate(builder, sizes, f32, [&](Exprs indices) {
      Expr own = emitExtract(values, indices);
      Expr isFirst = isEqual(indices.back() & distance, 0);
      indices.back() = indices.back() ^ distance;
      Expr other = emitExtract(values, indices);
      return select(isFirst, own + other, other - own);
    });

  Type type = op.getType().getElementType();
  return emitMap(builder, sizes, type, atSameIndex(values),
                 [&](ArrayRef<Expr> x) {
                   return emitNormalizeHadamard(x[0], size, type);
                 });
}
