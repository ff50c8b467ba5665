//===- PackWeights.cpp - Weights to a kernel's layout ---------------------===//

#include "Kernel/Operands.h"
#include "fpq/Kernel/Products.h"
#include "fpq/Target/NVVM/Passes.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_PACKDEVICEWEIGHTSPASS
#include "fpq/Target/NVVM/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;

static std::optional<PackedLayout> chooseLayout(ProductOpInterface op,
                                                const Chip &chip) {
  std::optional<MatmulPlan> plan =
      expectedToOptional(MatmulPlan::get(op, chip));
  if (!plan)
    return std::nullopt;
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Value weight = op.getRhs();
  if (auto type = dyn_cast<RankedTensorType>(weight.getType()))
    op.getRhsMutable().set(builder.createOrFold<QuantizeOp>(
        QuantizedTensorType::get(type, plan->weights), weight));
  if (plan->arithmetic == Arithmetic::BlockScaled)
    assertScalesAreUnsigned(builder, weight);
  return plan->layout;
}

namespace {
struct PackDeviceWeightsPass
    : fpq::impl::PackDeviceWeightsPassBase<PackDeviceWeightsPass> {
  void runOnOperation() override {
    FailureOr<Chip> chip = Chip::get(getOperation());
    if (failed(chip))
      return signalPassFailure();
    packWeights(getOperation(),
                [&](ProductOpInterface op) { return chooseLayout(op, *chip); });
  }
};
} // namespace
