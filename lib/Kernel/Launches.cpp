//===- Launches.cpp - Replaces ops with a target's kernels ----------------===//

#include "fpq/Builder/Sizes.h"
#include "fpq/Kernel/Attention.h"
#include "fpq/Kernel/Passes.h"
#include "fpq/Kernel/Products.h"
#include "fpq/Kernel/Target.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_CONVERTATTENTIONTOKERNELSPASS
#define GEN_PASS_DEF_CONVERTMATMULTOKERNELSPASS
#define GEN_PASS_DEF_CONVERTQUANTIZETOKERNELSPASS
#define GEN_PASS_DEF_OUTLINEKERNELSPASS
#include "fpq/Kernel/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

/// The users of a product are the ops that its epilogue has fused.
static void eraseWithUsers(Operation *op) {
  while (!op->use_empty())
    eraseWithUsers(*op->user_begin());
  op->erase();
}

namespace {
/// A pass that has the module's target add kernels to it.
template <typename PassBase>
struct KernelPass : PassBase {
  using PassBase::PassBase;
  virtual void lower(const Target &target, KernelLibrary &library) = 0;

  void runOnOperation() final {
    KernelLibrary library(this->getOperation());
    if (std::unique_ptr<Target> target = Target::get(this->getOperation()))
      lower(*target, library);
    else
      this->signalPassFailure();
  }
};

struct ConvertMatmulToKernelsPass
    : KernelPass<fpq::impl::ConvertMatmulToKernelsPassBase<
          ConvertMatmulToKernelsPass>> {
  using KernelPass::KernelPass;

  void lower(const Target &target, KernelLibrary &library) override {
    SmallVector<ProductOpInterface> ops;
    getOperation().walk([&](ProductOpInterface op) { ops.push_back(op); });
    // From the end, so that an op that reads two products joins the later one.
    for (ProductOpInterface op : llvm::reverse(ops)) {
      FailureOr<PlannedProduct> planned = PlannedProduct::get(target, op);
      if (failed(planned))
        return signalPassFailure();
      ProductLowering *lowering = planned->lowering.get();
      if (lowering && !lowering->reads(op.getRhs())) {
        op.emitOpError("expected a weight that --fpq-pack-weights has packed");
        return signalPassFailure();
      }
      Epilogue epilogue(op, fuse && lowering);
      ImplicitLocOpBuilder builder(op.getLoc(), epilogue.getLastOp());
      Value result = epilogue.getLastOp()->getResult(0);
      assertSharedSizes(builder, op);
      Value lowered =
          lowering
              ? lowering->emit(builder, op, planned->plan, epilogue, library)
              : builder.createOrFold<tensor::CastOp>(
                    result.getType(), emitPlainProduct(builder, op));
      if (auto launch = lowered.getDefiningOp<LaunchOp>())
        launch->setAttr(kPlanAttr, planned->plan);
      result.replaceAllUsesWith(lowered);
      eraseWithUsers(op);
    }
  }
};

struct ConvertAttentionToKernelsPass
    : KernelPass<fpq::impl::ConvertAttentionToKernelsPassBase<
          ConvertAttentionToKernelsPass>> {
  void lower(const Target &target, KernelLibrary &library) override {
    getOperation().walk([&](AttentionOp op) {
      IRRewriter rewriter(op);
      (void)readQuantizedOperands(op, rewriter);
      FailureOr<PlannedAttention> planned = PlannedAttention::get(target, op);
      if (failed(planned))
        return signalPassFailure();
      if (!op->hasAttr(kPlanAttr))
        planned->remarkIfSlow(op.getLoc());
      ImplicitLocOpBuilder builder(op.getLoc(), op);
      Value result =
          planned->lowering
              ? planned->lowering->emit(builder, op, planned->plan, library)
              : emitPlainAttention(builder, op);
      rewriter.replaceOp(
          op, builder.createOrFold<tensor::CastOp>(op.getType(), result));
    });
  }
};

struct ConvertQuantizeToKernelsPass
    : KernelPass<fpq::impl::ConvertQuantizeToKernelsPassBase<
          ConvertQuantizeToKernelsPass>> {
  void lower(const Target &target, KernelLibrary &library) override {
    SmallVector<Operation *> ops;
    getOperation().walk([&](Operation *op) {
      if (isa<HadamardOp, PackOp, QuantizeOp, ReshapeOp>(op))
        ops.push_back(op);
    });
    // Users go first, so that the ops which they fuse are then dead.
    for (Operation *op : llvm::reverse(ops)) {
      if (Value result =
              op->use_empty() ? nullptr : target.emitQuantization(op, library))
        op->getResult(0).replaceAllUsesWith(result);
      if (op->use_empty())
        op->erase();
    }
  }
};

struct OutlineKernelsPass
    : KernelPass<fpq::impl::OutlineKernelsPassBase<OutlineKernelsPass>> {
  void lower(const Target &target, KernelLibrary &library) override {
    getOperation().walk<WalkOrder::PreOrder>([&](Operation *op) {
      auto linalgOp = dyn_cast<linalg::LinalgOp>(op);
      if (!linalgOp)
        return op->hasAttr(kKernelAttr) ? WalkResult::skip()
                                        : WalkResult::advance();
      if (linalgOp.hasPureBufferSemantics()) {
        target.emitLinalg(linalgOp, library);
        op->erase();
      }
      return WalkResult::skip();
    });
  }
};
} // namespace
