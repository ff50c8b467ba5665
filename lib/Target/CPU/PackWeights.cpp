//===- PackWeights.cpp - Weights to a kernel's layout ---------------------===//

#include "Kernel/KernelPlan.h"
#include "fpq/Kernel/Products.h"
#include "fpq/Target/CPU/Passes.h"

#include "mlir/IR/Matchers.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_PACKWEIGHTSPASS
#include "fpq/Target/CPU/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

/// Returns the float or quantized `weight` in the scheme of plain f32.
static Value storeAsF32(ImplicitLocOpBuilder &builder, Value weight) {
  if (isa<QuantizedTensorType>(weight.getType()))
    weight = DequantizeOp::create(
        builder, getLogicalType(weight).clone(builder.getF32Type()), weight);
  auto type = QuantizedTensorType::get(getLogicalType(weight),
                                       Scheme::getBare(Element::get("f32")));
  return builder.createOrFold<QuantizeOp>(type, weight);
}

static PackedLayout chooseLayout(ProductOpInterface op,
                                 const InstructionSet &isa) {
  std::optional<KernelPlan> plan = KernelPlan::get(op, isa);
  if (auto type = dyn_cast<QuantizedTensorType>(op.getRhs().getType())) {
    if (plan &&
        type.getPacking().value_or(plan->getLayout()) == plan->getLayout())
      return plan->getLayout();
    emitRemark(op.getLoc())
        << "slow path: the weight is decoded to f32 on every call, since "
        << (plan ? "it is packed for another processor"
                 : "no kernel reads blocks of " +
                       std::to_string(type.getScheme().getRowBlockSize()) +
                       " such elements");
  }
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  op.getRhsMutable().set(storeAsF32(builder, op.getRhs()));
  return chooseLayout(op, isa);
}

namespace {
struct PackWeightsPass : fpq::impl::PackWeightsPassBase<PackWeightsPass> {
  void runOnOperation() override {
    FailureOr<Processor> processor = Processor::get(getOperation());
    if (failed(processor))
      return signalPassFailure();
    packWeights(getOperation(), [&](ProductOpInterface op) {
      return chooseLayout(op, InstructionSet::get(*processor));
    });
  }
};
} // namespace
