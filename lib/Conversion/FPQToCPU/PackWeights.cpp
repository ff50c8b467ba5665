//===- PackWeights.cpp - Weights to a kernel's layout ---------------------===//

#include "fpq/Conversion/FPQToCPU/Passes.h"

#include "Kernel/KernelPlan.h"
#include "fpq/Dialect/IR/Constants.h"

#include "mlir/IR/Matchers.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_PACKWEIGHTSPASS
#include "fpq/Conversion/FPQToCPU/Passes.h.inc"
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

static void packWeight(ProductOpInterface op, const InstructionSet &isa) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Value weight = op.getRhs();
  std::optional<KernelPlan> plan = KernelPlan::get(op, isa);
  if (auto type = dyn_cast<QuantizedTensorType>(weight.getType())) {
    if (plan && type.getPacking() == plan->getLayout())
      return;
    if (!plan || type.getPacking()) {
      emitRemark(op.getLoc())
          << "slow path: the weight is decoded to f32 on every call, since "
          << (plan ? "it is packed for another processor"
                   : "no kernel reads blocks of " +
                         std::to_string(type.getScheme().getRowBlockSize()) +
                         " such elements");
      plan.reset();
    }
  }
  if (!plan) {
    op.getRhsMutable().set(storeAsF32(builder, weight));
    return packWeight(op, isa);
  }

  auto packed = QuantizedTensorType::get(getLogicalType(weight), plan->weights,
                                         plan->getLayout());
  bool isConstant = matchPattern(weight, m_Constant());
  if (isConstant)
    builder.setInsertionPointAfterValue(weight);
  Value result = builder.createOrFold<PackOp>(packed, weight);
  op.getRhsMutable().set(result);
  if (!isConstant)
    return;
  // A tied embedding is looked up in the packed weight, and so stored once.
  weight.replaceUsesWithIf(result, [](OpOperand &use) {
    return mlir::isa<GatherOp>(use.getOwner());
  });
  if (weight.use_empty())
    weight.getDefiningOp()->erase();
}

namespace {
struct PackWeightsPass : fpq::impl::PackWeightsPassBase<PackWeightsPass> {
  void runOnOperation() override {
    FailureOr<Processor> processor = Processor::get(getOperation());
    if (failed(processor))
      return signalPassFailure();
    BlobReleaser blobs(getOperation());
    int64_t packedBytes = 0;
    getOperation().walk([&](ProductOpInterface op) {
      packWeight(op, InstructionSet::get(*processor));
      // Looking for dead blobs walks the module, so it waits until it pays.
      if (auto constant = op.getRhs().getDefiningOp<ConstantOp>())
        packedBytes += constant.getType().getByteSize();
      if (packedBytes > kBytesBetweenReleases) {
        blobs.releaseUnused();
        packedBytes = 0;
      }
    });
    blobs.releaseUnused();
  }

  static constexpr int64_t kBytesBetweenReleases = int64_t{32} << 20;
};
} // namespace
