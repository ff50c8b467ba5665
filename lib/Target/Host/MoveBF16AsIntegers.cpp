//===- MoveBF16AsIntegers.cpp - bf16 that is only moved -------------------===//

#include "fpq/Target/Host/Passes.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_MOVEBF16ASINTEGERSPASS
#include "fpq/Target/Host/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;

static bool holdsBF16(Value value) {
  return getElementTypeOrSelf(value).isBF16();
}

static Type getTypeOfBits(Type type) {
  Type i16 = IntegerType::get(type.getContext(), 16);
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.clone(i16) : i16;
}

/// Has `op` take and give i16 in place of bf16. The casts between two such ops
/// cancel.
static void moveAsIntegers(Operation *op) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  for (OpOperand &operand : op->getOpOperands())
    if (holdsBF16(operand.get()))
      operand.set(builder.createOrFold<LLVM::BitcastOp>(
          getTypeOfBits(operand.get().getType()), operand.get()));
  builder.setInsertionPointAfter(op);
  for (Value result : llvm::make_filter_range(op->getResults(), holdsBF16)) {
    Type type = result.getType();
    result.setType(getTypeOfBits(type));
    auto cast = LLVM::BitcastOp::create(builder, type, result);
    result.replaceAllUsesExcept(cast, cast);
    // An integer select takes no fast-math flags.
    if (auto select = dyn_cast<LLVM::SelectOp>(op))
      select.setFastmathFlags(LLVM::FastmathFlags::none);
  }
}

namespace {
struct MoveBF16AsIntegersPass
    : fpq::impl::MoveBF16AsIntegersPassBase<MoveBF16AsIntegersPass> {
  void runOnOperation() override {
    // A GPU's kernels are in a module of their own, and keep their bf16.
    for (auto function : getOperation().getOps<LLVM::LLVMFuncOp>())
      function.walk([](Operation *op) {
        if (isa<LLVM::ExtractElementOp, LLVM::InsertElementOp, LLVM::LoadOp,
                LLVM::SelectOp, LLVM::ShuffleVectorOp, LLVM::StoreOp>(op))
          moveAsIntegers(op);
      });
  }
};
} // namespace
