//===- Bounds.cpp - Sizes, and the ranges of indices ----------------------===//

#include "Guards.h"
#include "Results.h"
#include "fpq/Builder/ScalarOps.h"

using namespace mlir;
using namespace mlir::fpq;

bool fpq::isRankedArray(Type type) {
  return isa<RankedTensorType, MemRefType>(type);
}

/// Returns the operand whose shape `value` keeps, or null.
static Value getShapeSource(Value value) {
  Operation *op = value.getDefiningOp();
  if (auto destinationStyle =
          dyn_cast_if_present<DestinationStyleOpInterface>(op))
    return destinationStyle.getTiedOpOperand(cast<OpResult>(value))->get();
  if (op && isElementwiseOnTensors(op) &&
      isRankedArray(op->getOperand(0).getType()))
    return op->getOperand(0);
  return {};
}

Value SizeFinder::findOrigin(Value value) {
  Value origin = value;
  while (Value source = origins.lookup_or(origin, getShapeSource(origin)))
    origin = source;
  if (origin != value)
    origins[value] = origin;
  return origin;
}

Exprs SizeFinder::getSizes(ImplicitLocOpBuilder &builder, Value value) {
  if (!isRankedArray(value.getType()))
    return {};
  Value origin = findOrigin(value);
  if (auto empty = origin.getDefiningOp<tensor::EmptyOp>())
    return toIndices(builder, empty.getMixedSizes());
  if (isa<MemRefType>(origin.getType()))
    return getBufferSizes({builder, origin});
  return toIndices(builder,
                   tensor::getMixedSizes(builder, builder.getLoc(), origin));
}

Expr fpq::emitIsEmpty(ImplicitLocOpBuilder &builder, ArrayRef<Expr> loopSizes) {
  Expr isEmpty = Expr::getConstant(builder, builder.getI1Type(), 0);
  for (Expr size : loopSizes)
    isEmpty = isEmpty | isEqual(size, 0);
  return isEmpty;
}

Expr fpq::widenIndex(Expr index) {
  return index.toInt(64).toSigned(index.getBuilder().getIntegerType(128));
}

bool fpq::isRangeTight(AffineExpr index) {
  llvm::SmallDenseSet<AffineExpr> loops;
  return !index
              .walk([&](AffineExpr part) {
                bool isLoose =
                    part.getKind() == AffineExprKind::Mod ||
                    (isa<AffineDimExpr>(part) && !loops.insert(part).second);
                return isLoose ? WalkResult::interrupt()
                               : WalkResult::advance();
              })
              .wasInterrupted();
}

IndexBounds fpq::emitIndexBounds(ImplicitLocOpBuilder &builder,
                                 AffineExpr index, ArrayRef<Expr> loopSizes) {
  if (auto loop = dyn_cast<AffineDimExpr>(index)) {
    Expr last = widenIndex(loopSizes[loop.getPosition()] - 1);
    return {last.like(0), last};
  }
  if (auto constant = dyn_cast<AffineConstantExpr>(index)) {
    Expr value = widenIndex(Expr::getIndex(builder, constant.getValue()));
    return {value, value};
  }
  auto binary = cast<AffineBinaryOpExpr>(index);
  auto [least, greatest] = emitIndexBounds(builder, binary.getLHS(), loopSizes);
  IndexBounds right = emitIndexBounds(builder, binary.getRHS(), loopSizes);
  // Except in a sum, the right side of an affine expression is a constant.
  auto divide = [&](Expr value) {
    return index.getKind() == AffineExprKind::CeilDiv
               ? value.make<arith::CeilDivSIOp>(value, right.least)
               : value.make<arith::FloorDivSIOp>(value, right.least);
  };
  switch (index.getKind()) {
  case AffineExprKind::Add:
    return {least + right.least, greatest + right.greatest};
  case AffineExprKind::Mul:
    if (auto factor = dyn_cast<AffineConstantExpr>(binary.getRHS());
        factor && factor.getValue() < 0)
      std::swap(least, greatest);
    return {least * right.least, greatest * right.least};
  case AffineExprKind::Mod: {
    Expr staysInPeriod = isEqual(divide(least), divide(greatest));
    Expr start = divide(least) * right.least;
    return {select(staysInPeriod, least - start, 0),
            select(staysInPeriod, greatest - start, right.least - 1)};
  }
  default:
    return {divide(least), divide(greatest)};
  }
}
