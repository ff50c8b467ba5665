//===- GuardDivisions.cpp - No integer division traps ---------------------===//

#include "fpq/Builder/ScalarOps.h"
#include "fpq/Transforms/Passes.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_GUARDDIVISIONSPASS
#include "fpq/Transforms/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

static void guardDivision(Operation *op) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  Expr left(builder, op->getOperand(0)), right(builder, op->getOperand(1));
  auto refuse = [&](Expr condition, StringRef complaint) {
    emitAssert(condition ^ 1,
               "'" + op->getName().getStringRef() + "' " + complaint);
  };
  Division division = getDivision(op);
  if (division == Division::Power)
    return refuse(isEqual(left, 0) &
                      right.make<arith::CmpIOp>(arith::CmpIPredicate::slt,
                                                right, right.like(0)),
                  "raises zero to a negative power");

  refuse(isEqual(right, 0), "divides by zero");
  // The least integer has a remainder by -1, but x86 traps on it.
  if (division == Division::SignedRemainder)
    op->setOperand(1, select(isEqual(right, -1), 1, right));
  if (division == Division::SignedQuotient) {
    int width = left.getElementType().isIndex() ? 64 : left.getBitWidth();
    Expr least = left.like(1) << (width - 1);
    refuse(isEqual(left, least) & isEqual(right, -1),
           "overflows, dividing the least integer by -1");
  }
}

namespace {
struct GuardDivisionsPass
    : fpq::impl::GuardDivisionsPassBase<GuardDivisionsPass> {
  void runOnOperation() override {
    getOperation()->walk([](Operation *op) {
      if (canTrap(op) && !isa<TensorType>(op->getResult(0).getType()))
        guardDivision(op);
    });
  }
};
} // namespace
