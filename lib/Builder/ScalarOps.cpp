//===- ScalarOps.cpp - Facts about the ops in a linalg body ---------------===//

#include "fpq/Builder/ScalarOps.h"

#include "mlir/Dialect/Index/IR/IndexOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fpq;

bool fpq::isWholeBytes(Type type) {
  return type.isIntOrFloat() &&
         llvm::is_contained({8U, 16U, 32U, 64U}, type.getIntOrFloatBitWidth());
}

bool fpq::isVectorizable(Operation *op) {
  auto isNumber = [](Type type) { return type.isIntOrIndexOrFloat(); };
  return OpTrait::hasElementwiseMappableTraits(op) && isMemoryEffectFree(op) &&
         llvm::all_of(op->getOperandTypes(), isNumber) &&
         llvm::all_of(op->getResultTypes(), isNumber);
}

bool fpq::isElementwiseOnTensors(Operation *op) {
  auto select = dyn_cast<arith::SelectOp>(op);
  return OpTrait::hasElementwiseMappableTraits(op) &&
         llvm::any_of(op->getOperandTypes(), llvm::IsaPred<RankedTensorType>) &&
         (!select || isa<TensorType>(select.getCondition().getType()));
}

//===----------------------------------------------------------------------===//
// Divisions
//===----------------------------------------------------------------------===//

Division fpq::getDivision(Operation *op) {
  if (isa<arith::CeilDivUIOp, arith::DivUIOp, arith::RemUIOp, index::CeilDivUOp,
          index::DivUOp, index::RemUOp>(op))
    return Division::Unsigned;
  if (isa<arith::CeilDivSIOp, arith::DivSIOp, arith::FloorDivSIOp,
          index::CeilDivSOp, index::DivSOp, index::FloorDivSOp>(op))
    return Division::SignedQuotient;
  if (isa<arith::RemSIOp, index::RemSOp>(op))
    return Division::SignedRemainder;
  return isa<math::IPowIOp>(op) ? Division::Power : Division::None;
}

bool fpq::canTrap(Operation *op) {
  Division division = getDivision(op);
  if (division == Division::None)
    return false;
  APInt right;
  if (!matchPattern(op->getOperand(1), m_ConstantInt(&right)))
    return true;
  if (division == Division::Power)
    return right.isNegative();
  return right.isZero() ||
         (right.isAllOnes() && division != Division::Unsigned);
}

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

Operation *fpq::matchCombiner(linalg::LinalgOp op, unsigned result) {
  BlockArgument accumulator = op.getRegionOutputArgs()[result];
  Value updated = op.getBlock()->getTerminator()->getOperand(result);
  Operation *combiner = updated.getDefiningOp();
  // Any other use would see a partial result, which depends on the order.
  if (!accumulator.hasOneUse() || *accumulator.user_begin() != combiner ||
      !updated.hasOneUse() || !updated.getType().isIntOrFloat() ||
      !linalg::getCombinerOpKind(combiner) ||
      !arith::getNeutralElement(combiner))
    return nullptr;
  return combiner;
}

TypedAttr fpq::getIdentity(Operation *combiner) {
  // Upstream's +0 would turn a sum of negative zeros positive.
  if (isa<arith::AddFOp>(combiner))
    return FloatAttr::get(combiner->getResult(0).getType(), -0.0);
  return *arith::getNeutralElement(combiner);
}

// A new op, since a promise such as `nsw` does not hold in another order.
Expr fpq::emitCombine(Operation *combiner, Expr a, Expr b) {
  ImplicitLocOpBuilder &builder = a.getBuilder();
  return {builder, vector::makeArithReduction(
                       builder, builder.getLoc(),
                       *linalg::getCombinerOpKind(combiner), a, b)};
}

Expr fpq::emitCombineLanes(Operation *combiner, Expr vector) {
  // Integers must not be halved. LLVM's x86 back end turns such a sum of bytes
  // into `vpdpbusd` or `psadbw`, and then adds up too few lanes of the result.
  if (vector.getElementType().isInteger())
    return vector.make<vector::ReductionOp>(
        *linalg::getCombinerOpKind(combiner), vector);
  // Halving spells out each step in the combiner's own type and with its own
  // treatment of NaNs, which `vector.reduction` leaves to LLVM.
  int64_t half = vector.getLanes() / 2;
  if (half == 0)
    return vector.getLane(0);
  Expr result =
      emitCombineLanes(combiner, emitCombine(combiner, vector.slice(0, half),
                                             vector.slice(half, half)));
  return vector.getLanes() % 2 == 0
             ? result
             : emitCombine(combiner, result, vector.getLane(2 * half));
}
