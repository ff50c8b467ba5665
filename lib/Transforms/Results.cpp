//===- Results.cpp - The buffers that a function returns ------------------===//

#include "Results.h"

using namespace mlir;
using namespace mlir::fpq;

Exprs fpq::getBufferSizes(Expr buffer) {
  ImplicitLocOpBuilder &builder = buffer.getBuilder();
  return toIndices(builder,
                   memref::getMixedSizes(builder, builder.getLoc(), buffer));
}

Expr fpq::getStart(Expr buffer) {
  return buffer.make<memref::ExtractAlignedPointerAsIndexOp>(buffer);
}

Expr fpq::copyToNewBuffer(Expr buffer) {
  ImplicitLocOpBuilder &builder = buffer.getBuilder();
  Expr target = buffer.make<memref::AllocOp>(
      memref::getMixedSizes(builder, builder.getLoc(), buffer),
      getElementTypeOrSelf(buffer.getType()));
  memref::CopyOp::create(builder, buffer, target);
  return target;
}

Value fpq::copyIfAliased(Expr buffer, ArrayRef<Value> others) {
  ImplicitLocOpBuilder &builder = buffer.getBuilder();
  Expr isShared = Expr::getConstant(builder, builder.getI1Type(), 0);
  for (Value other : others)
    isShared = isShared | isEqual(getStart(buffer), getStart({builder, other}));
  auto copy = [&] { return Exprs{copyToNewBuffer(buffer)}; };
  return emitIf(isShared, copy, [&] { return Exprs{buffer}; }).front();
}
