//===- SinkScalars.cpp - Kernels read a position themselves ---------------===//

#include "Parts/DeviceKernel.h"
#include "fpq/Target/NVVM/Passes.h"

#include "mlir/Dialect/MemRef/Utils/MemRefUtils.h"
#include "mlir/IR/Matchers.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_SINKSCALARSPASS
#include "fpq/Target/NVVM/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

/// Returns whether `op` reads an integer that the caller has left on the
/// device, and that no kernel changes.
static bool readsScalarArgument(memref::LoadOp op) {
  Value buffer = memref::skipViewLikeOps(cast<MemrefValue>(op.getMemref()));
  auto type = dyn_cast<MemRefType>(buffer.getType());
  if (!isa<BlockArgument>(buffer) || !op.getType().isIntOrIndex() || !type ||
      !type.hasStaticShape() || type.getNumElements() != 1)
    return false;
  SmallVector<Value> views = {buffer};
  while (!views.empty())
    for (OpOperand &use : views.pop_back_val().getUses()) {
      Operation *user = use.getOwner();
      auto launch = dyn_cast<LaunchOp>(user);
      if (isa<ViewLikeOpInterface>(user))
        views.push_back(user->getResult(0));
      else if (launch ? launch.isDpsInit(&use)
                      : !isa<memref::LoadOp,
                             memref::ExtractAlignedPointerAsIndexOp>(user))
        return false;
    }
  return true;
}

namespace {
/// The host's ops that follow from such loads.
class Dependents {
public:
  explicit Dependents(Block &body) : body(body) {
    for (Operation &op : body) {
      auto load = dyn_cast<memref::LoadOp>(op);
      bool isCopyable =
          isa<arith::ArithDialect, affine::AffineDialect>(op.getDialect()) ||
          isa<ViewLikeOpInterface>(op);
      if (load ? readsScalarArgument(load)
               : isCopyable && op.getNumRegions() == 0 &&
                     isMemoryEffectFree(&op) && isUsedBy(&op))
        ops.insert(&op);
    }
  }

  /// Returns whether only kernels and assertions need them.
  bool canSink() const {
    return llvm::all_of(ops, [&](Operation *op) {
      return llvm::all_of(op->getUses(),
                          [&](OpOperand &use) { return canSink(use); });
    });
  }

  void sink(KernelLibrary &library) {
    SmallVector<Operation *> assertions;
    for (Operation &op : llvm::make_early_inc_range(body)) {
      if (isa<AssertOp, cf::AssertOp>(op)) {
        if (isUsedBy(&op))
          assertions.push_back(&op);
        continue;
      }
      if (ops.contains(&op) || isa<memref::AllocOp>(op) ||
          (isMemoryEffectFree(&op) && !op.hasTrait<OpTrait::IsTerminator>()))
        continue;
      if (!assertions.empty())
        launchAssertions(std::exchange(assertions, {}), &op, library);
      if (auto launch = dyn_cast<LaunchOp>(op); launch && isUsedBy(launch))
        sinkInto(launch, library);
    }
    for (Operation *op : llvm::reverse(ops))
      op->erase();
  }

private:
  bool contains(Value value) const {
    return ops.contains(value.getDefiningOp());
  }
  bool isUsedBy(Operation *op) const {
    return llvm::any_of(op->getOperands(),
                        [&](Value operand) { return contains(operand); });
  }

  bool canSink(OpOperand &use) const {
    Operation *user = use.getOwner();
    auto launch = dyn_cast<LaunchOp>(user);
    if (user->getBlock() != &body || !launch)
      return user->getBlock() == &body &&
             (ops.contains(user) || isa<AssertOp, cf::AssertOp>(user));
    // The grid is the host's, and so is the address that a pointer stands for.
    return use.getOperandNumber() > 0 &&
           getKernel(launch).getArgumentTypes()[use.getOperandNumber() - 1] ==
               use.get().getType();
  }

  func::FuncOp getKernel(LaunchOp op) const {
    return symbols.lookupNearestSymbolFrom<func::FuncOp>(op,
                                                         op.getKernelAttr());
  }

  /// Builds `value` in a kernel, with `pass` giving the host's part in it.
  Value rebuild(OpBuilder &builder, Value value, IRMapping &mapping,
                function_ref<Value(Value)> pass) const {
    if (Value known = mapping.lookupOrNull(value))
      return known;
    Operation *op = value.getDefiningOp();
    if (contains(value) || matchPattern(value, m_Constant())) {
      for (Value operand : op->getOperands())
        rebuild(builder, operand, mapping, pass);
      builder.clone(*op, mapping);
    } else {
      mapping.map(value, pass(value));
    }
    return mapping.lookup(value);
  }

  void launchAssertions(ArrayRef<Operation *> assertions, Operation *before,
                        KernelLibrary &library) const {
    ImplicitLocOpBuilder caller(assertions.front()->getLoc(), before);
    nvvm::DeviceKernel kernel(caller, "fpq_check", /*threads=*/1);
    IRMapping mapping;
    for (Operation *op : assertions) {
      for (Value operand : op->getOperands())
        rebuild(kernel.builder, operand, mapping, [&](Value value) -> Value {
          return kernel.addOperand(value, value.getType());
        });
      kernel.builder.clone(*op, mapping);
      op->erase();
    }
    kernel.launch(library, Expr::getIndex(caller, 1));
  }

  /// Gives `op` a copy of its kernel that computes the dependent operands.
  void sinkInto(LaunchOp op, KernelLibrary &library) const {
    func::FuncOp kernel = getKernel(op).clone();
    auto builder = OpBuilder::atBlockBegin(&kernel.front());
    SmallVector<Value> inputs = op.getInputs(), outputs = op.getOutputs();
    SmallVector<BlockArgument> parameters(kernel.getArguments());
    IRMapping mapping;
    // Outputs go first, so that a buffer which is also read stays an output.
    for (OpOperand &operand : llvm::reverse(op->getOpOperands().drop_front())) {
      if (!contains(operand.get()))
        continue;
      bool isOutput = op.isDpsInit(&operand);
      auto pass = [&](Value value) -> Value {
        bool isWritten = isOutput && isa<MemRefType>(value.getType()) &&
                         isViewOf(operand.get(), value);
        (isWritten ? outputs : inputs).push_back(value);
        unsigned position =
            inputs.size() + (isWritten ? outputs.size() : 0) - 1;
        (void)kernel.insertArgument(position, value.getType(), {},
                                    value.getLoc());
        return kernel.getArgument(position);
      };
      BlockArgument parameter = parameters[operand.getOperandNumber() - 1];
      parameter.replaceAllUsesWith(
          rebuild(builder, operand.get(), mapping, pass));
      unsigned position = parameter.getArgNumber();
      if (isOutput)
        outputs.erase(outputs.begin() + (position - inputs.size()));
      else
        inputs.erase(inputs.begin() + position);
      (void)kernel.eraseArgument(position);
    }
    op.setKernel(library.add(kernel));
    op.getInputsMutable().assign(inputs);
    op.getOutputsMutable().assign(outputs);
  }

  static bool isViewOf(Value view, Value buffer) {
    auto op = view.getDefiningOp<ViewLikeOpInterface>();
    return view == buffer || (op && isViewOf(op.getViewSource(), buffer));
  }

  Block &body;
  SetVector<Operation *> ops;
  mutable SymbolTableCollection symbols;
};

struct SinkScalarsPass : fpq::impl::SinkScalarsPassBase<SinkScalarsPass> {
  void runOnOperation() override {
    KernelLibrary library(getOperation());
    for (func::FuncOp function :
         llvm::to_vector(getOperation().getOps<func::FuncOp>())) {
      if (function->hasAttr(kKernelAttr) || !function.getBody().hasOneBlock())
        continue;
      if (Dependents dependents(function.front()); dependents.canSink())
        dependents.sink(library);
    }
  }
};
} // namespace
