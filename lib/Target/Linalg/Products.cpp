//===- Products.cpp - The matmuls in linalg -------------------------------===//

#include "fpq/Kernel/Products.h"

#include "Lowerings.h"
#include "fpq/Builder/Sizes.h"

using namespace mlir;
using namespace mlir::fpq;

Value fpq::lowerToLinalg(ImplicitLocOpBuilder &builder, MatmulOp op) {
  assertSharedSizes(builder, op);
  int64_t rank = op.getType().getRank();
  AffineMap map = AffineMap::getMultiDimIdentityMap(rank + 1, op.getContext())
                      .dropResult(rank - 2)
                      .getMinorSubMap(getLogicalType(op.getRhs()).getRank());
  IndexedTensor weights{
      emitDequantize(builder, op.getRhs(), builder.getF32Type()), map};
  return emitSumOfProducts(builder, op, weights,
                           [](ArrayRef<Expr> x) { return x[0]; });
}

Value fpq::lowerToLinalg(ImplicitLocOpBuilder &builder, GroupedMatmulOp op) {
  return emitPlainProduct(builder, op);
}
