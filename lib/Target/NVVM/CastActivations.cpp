//===- CastActivations.cpp - 16-bit activations as linalg -----------------===//

#include "fpq/Builder/Codec.h"
#include "fpq/Builder/Tensors.h"
#include "fpq/Target/NVVM/Passes.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_CASTACTIVATIONSPASS
#include "fpq/Target/NVVM/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

static void convertToCast(QuantizeOp op) {
  const Scheme &scheme = op.getType().getScheme();
  const Element &element = scheme.getElement();
  auto isActivations = [](OpOperand &use) {
    return isa<ProductOpInterface>(use.getOwner()) &&
           use.getOperandNumber() == 0;
  };
  // The kernel that rotates also quantizes.
  if (scheme.getScale() || element.getBitWidth() != 16 ||
      op.getOptions().rounding == Rounding::Stochastic ||
      op.getInput().getDefiningOp<HadamardOp>() ||
      !llvm::all_of(op->getUses(), isActivations))
    return;
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Type type = getTypeOf(element, op.getContext());
  Value cast = emitMap(
      builder, getLogicalSizes(builder, op.getLoc(), op.getInput()), type,
      atSameIndex(op.getInput()), [&](ArrayRef<Expr> x) {
        return emitEncode(element, x[0].toF32()).toInt(16).bitcast(type);
      });
  op.replaceAllUsesWith(builder.createOrFold<tensor::CastOp>(
      getLogicalType(op).clone(type), cast));
  op.erase();
}

namespace {
struct CastActivationsPass
    : fpq::impl::CastActivationsPassBase<CastActivationsPass> {
  void runOnOperation() override { getOperation().walk(convertToCast); }
};
} // namespace
