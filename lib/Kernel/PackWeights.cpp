//===- PackWeights.cpp - Weights to a kernel's layout ---------------------===//

#include "fpq/Dialect/Constants.h"
#include "fpq/Kernel/Passes.h"
#include "fpq/Kernel/Target.h"

#include "mlir/IR/Matchers.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_PACKWEIGHTSPASS
#include "fpq/Kernel/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

static void packWeight(ProductOpInterface op, const ProductLowering &lowering) {
  Value weight = op.getRhs();
  if (lowering.reads(weight))
    return;
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  if (lowering.dequantizesWeight && isa<QuantizedTensorType>(weight.getType()))
    weight = DequantizeOp::create(
        builder, getLogicalType(weight).clone(builder.getF32Type()), weight);
  if (auto floats = dyn_cast<RankedTensorType>(weight.getType()))
    weight = builder.createOrFold<QuantizeOp>(
        QuantizedTensorType::get(floats, lowering.weights), weight);
  lowering.checkWeight(builder, weight);

  bool isConstant = matchPattern(weight, m_Constant());
  if (isConstant)
    builder.setInsertionPointAfterValue(weight);
  Value packed = builder.createOrFold<PackOp>(
      QuantizedTensorType::get(getLogicalType(weight), lowering.weights,
                               lowering.layout),
      weight);
  op.getRhsMutable().set(packed);
  if (!isConstant)
    return;

  // A tied embedding is looked up in the packed weight, and so stored once.
  weight.replaceUsesWithIf(
      packed, [](OpOperand &use) { return isa<GatherOp>(use.getOwner()); });
  if (weight.use_empty())
    weight.getDefiningOp()->erase();
}

namespace {
struct PackWeightsPass : fpq::impl::PackWeightsPassBase<PackWeightsPass> {
  void runOnOperation() override {
    std::unique_ptr<Target> target = Target::get(getOperation());
    if (!target)
      return signalPassFailure();
    // Finding dead blobs walks the module, so the intervals grow with it.
    constexpr int64_t kLeastBytesBetweenReleases = int64_t{32} << 20;
    BlobReleaser blobs(getOperation());
    int64_t packedBytes = 0, releasedAt = 0;
    getOperation().walk([&](ProductOpInterface op) {
      FailureOr<PlannedProduct> planned = PlannedProduct::get(*target, op);
      if (failed(planned))
        return signalPassFailure();
      if (!op->hasAttr(kPlanAttr))
        planned->remarkIfSlow(op.getLoc());
      if (planned->lowering)
        packWeight(op, *planned->lowering);
      if (auto constant = op.getRhs().getDefiningOp<ConstantOp>())
        packedBytes += constant.getType().getByteSize();
      if (packedBytes - releasedAt >
          std::max(kLeastBytesBetweenReleases, packedBytes / 16)) {
        blobs.releaseUnused();
        releasedAt = packedBytes;
      }
    });
    blobs.releaseUnused();
  }
};
} // namespace
