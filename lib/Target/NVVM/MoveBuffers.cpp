//===- MoveBuffers.cpp - Buffers to the GPU's memory ----------------------===//

#include "Parts/DeviceKernel.h"
#include "fpq/Target/NVVM/Passes.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_MOVEBUFFERSTODEVICEPASS
#include "fpq/Target/NVVM/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

static void convertToFill(memref::StoreOp op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  SmallVector<OpFoldResult> ones(op.getIndices().size(),
                                 builder.getIndexAttr(1));
  Value element = memref::SubViewOp::create(
      builder, op.getMemRef(), getAsOpFoldResult(op.getIndices()), ones, ones);
  linalg::FillOp::create(builder, op.getValue(), element);
  op.erase();
}

namespace {
struct MoveBuffersToDevicePass
    : fpq::impl::MoveBuffersToDevicePassBase<MoveBuffersToDevicePass> {
  void runOnOperation() override {
    Attribute space =
        Builder(&getContext()).getI64IntegerAttr(nvvm::kGlobalSpace);
    AttrTypeReplacer replacer;
    replacer.addReplacement([&](MemRefType type) -> Type {
      return MemRefType::Builder(type).setMemorySpace(space);
    });
    replacer.addReplacement([&](UnrankedMemRefType type) -> Type {
      return UnrankedMemRefType::get(type.getElementType(), space);
    });
    replacer.recursivelyReplaceElementsIn(getOperation(), /*replaceAttrs=*/true,
                                          /*replaceLocs=*/false,
                                          /*replaceTypes=*/true);
    getOperation().walk([](memref::StoreOp op) {
      if (!op->getParentOfType<linalg::LinalgOp>())
        convertToFill(op);
    });
  }
};
} // namespace
