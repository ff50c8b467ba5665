//===- CallRuntime.cpp - Calls into the runtime ---------------------------===//

#include "fpq/Target/Host/Passes.h"
#include "fpq/Target/Host/RuntimeCaller.h"

#include "llvm/ADT/TypeSwitch.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_CALLRUNTIMEPASS
#include "fpq/Target/Host/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

namespace {
class HostCaller : public RuntimeCaller {
public:
  using RuntimeCaller::RuntimeCaller;

  void lower(LaunchOp op) {
    ImplicitLocOpBuilder builder(op.getLoc(), op);
    auto kernel = symbols.lookup<func::FuncOp>(op.getKernel());
    ArrayRef<Type> parameters = kernel.getArgumentTypes().drop_back(2);
    Type layout = getLayout(kernel);
    if (op.getNumResults() != 0 || !layout) {
      hasFailed = true;
      op.emitOpError("expected buffers and scalars that LLVM has");
      return;
    }
    Value args = getStackSlot(op, layout);
    for (auto [index, operand, parameter] :
         llvm::enumerate(op.getKernelOperands(), parameters))
      storeArgument(builder, operand, parameter,
                    getField(builder, layout, args, index));
    Value trampoline =
        LLVM::AddressOfOp::create(builder, getTrampoline(kernel));
    Value scratchBytes = LLVM::ConstantOp::create(builder, builder.getI64Type(),
                                                  op.getScratchBytesAttr());
    call(builder, "fpqParallelFor",
         {trampoline, args, op.getTiles(), scratchBytes});
    op.erase();
  }

  void lower(cf::AssertOp op) {
    lowerAssertion(op, op.getArg(), [&](ImplicitLocOpBuilder &builder) {
      call(builder, "fpqFail", getMessage(builder, op.getMsg()));
    });
  }

  void lower(AssertOp op) {
    lowerAssertion(op, op.getCondition(), [&](ImplicitLocOpBuilder &builder) {
      Type i64 = builder.getI64Type();
      auto layout = LLVM::LLVMArrayType::get(i64, op.getValues().size());
      Value values = getStackSlot(op, layout);
      for (auto [index, value] : llvm::enumerate(op.getValues()))
        LLVM::StoreOp::create(builder, castTo(builder, i64, value),
                              getField(builder, layout, values, index));
      call(builder, "fpqFailWithValues",
           {getMessage(builder, op.getMessage()),
            getString(builder, op.getDetail()), values});
    });
  }

private:
  /// Replaces `op` with a branch to `fail`, which does not return.
  static void lowerAssertion(Operation *op, Value condition,
                             function_ref<void(ImplicitLocOpBuilder &)> fail) {
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    Block *before = op->getBlock();
    Block *after = before->splitBlock(op);
    Block *failed =
        builder.createBlock(before->getParent(), before->getParent()->end());
    fail(builder);
    LLVM::UnreachableOp::create(builder);
    builder.setInsertionPointToEnd(before);
    cf::CondBranchOp::create(builder, condition, after, failed);
    op->erase();
  }

  /// Returns `message` behind the place in the source that it is about.
  Value getMessage(ImplicitLocOpBuilder &builder, StringRef message) {
    std::string text;
    llvm::raw_string_ostream stream(text);
    if (auto loc = builder.getLoc()->findInstanceOf<FileLineColLoc>())
      stream << loc.getFilename().getValue() << ":" << loc.getLine() << ":"
             << loc.getColumn() << ": ";
    else if (auto named = builder.getLoc()->findInstanceOf<NameLoc>())
      stream << named.getName().getValue() << ": ";
    stream << message;
    return getString(builder, text);
  }

  /// Returns the function that the runtime calls for each tile.
  LLVM::LLVMFuncOp getTrampoline(func::FuncOp kernel) {
    LLVM::LLVMFuncOp &trampoline = trampolines[kernel];
    if (trampoline)
      return trampoline;
    ImplicitLocOpBuilder builder(kernel.getLoc(), kernel.getContext());
    auto type = LLVM::LLVMFunctionType::get(
        LLVM::LLVMVoidType::get(kernel.getContext()),
        {pointer, builder.getI64Type(), pointer});
    trampoline =
        LLVM::LLVMFuncOp::create(builder, kernel.getName().str() + "_tile",
                                 type, LLVM::Linkage::Internal);
    symbols.insert(trampoline);
    builder.setInsertionPointToStart(trampoline.addEntryBlock(builder));

    SmallVector<Value> arguments =
        loadArguments(builder, kernel, trampoline.getArgument(0));
    arguments.push_back(
        castTo(builder, builder.getIndexType(), trampoline.getArgument(1)));
    arguments.push_back(trampoline.getArgument(2));
    func::CallOp::create(builder, kernel, arguments);
    LLVM::ReturnOp::create(builder, ValueRange());
    return trampoline;
  }

  DenseMap<Operation *, LLVM::LLVMFuncOp> trampolines;
};

struct CallRuntimePass : fpq::impl::CallRuntimePassBase<CallRuntimePass> {
  void runOnOperation() override {
    SmallVector<Operation *> ops;
    getOperation().walk([&](Operation *op) {
      if (isa<AssertOp, LaunchOp, cf::AssertOp>(op))
        ops.push_back(op);
    });
    HostCaller caller(getOperation());
    // From the end, so that splitting a block moves each op only once.
    for (Operation *op : llvm::reverse(ops))
      llvm::TypeSwitch<Operation *>(op).Case<AssertOp, LaunchOp, cf::AssertOp>(
          [&](auto known) { caller.lower(known); });
    if (caller.hasFailed)
      signalPassFailure();
  }
};
} // namespace
