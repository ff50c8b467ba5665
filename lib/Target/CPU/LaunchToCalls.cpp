//===- LaunchToCalls.cpp - Launches to calls in upstream dialects ---------===//

#include "fpq/Kernel/KernelFunction.h"
#include "fpq/Target/CPU/Passes.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_CONVERTLAUNCHTOCALLSPASS
#include "fpq/Target/CPU/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

static MemRefType getBufferType(Value tensor) {
  auto type = cast<ShapedType>(tensor.getType());
  return MemRefType::get(type.getShape(), type.getElementType());
}

static Value allocate(ImplicitLocOpBuilder &builder, MemRefType type,
                      ValueRange sizes = {}) {
  return memref::AllocOp::create(
      builder, type, sizes, builder.getI64IntegerAttr(Pointer::kCacheLine));
}

/// Returns a row-major buffer with the operand's value. An output's is new.
static Value toBuffer(ImplicitLocOpBuilder &builder, Value operand,
                      bool isOutput) {
  if (!isa<TensorType>(operand.getType()))
    return operand;
  auto read = [&]() -> Value {
    return bufferization::ToBufferOp::create(builder, getBufferType(operand),
                                             operand, /*read_only=*/true);
  };
  if (!isOutput)
    return read();
  auto empty = operand.getDefiningOp<tensor::EmptyOp>();
  Value buffer = allocate(
      builder, getBufferType(operand),
      empty ? SmallVector<Value>(empty.getDynamicSizes())
            : decomposeMixedValues(
                  tensor::getMixedSizes(builder, builder.getLoc(), operand))
                  .second);
  if (!empty)
    memref::CopyOp::create(builder, read(), buffer);
  return buffer;
}

static Expr getAddress(Expr buffer) {
  Expr start = buffer.make<memref::ExtractAlignedPointerAsIndexOp>(buffer);
  if (cast<MemRefType>(buffer.getType()).getLayout().isIdentity())
    return start;
  Expr offset(buffer.getBuilder(), memref::ExtractStridedMetadataOp::create(
                                       buffer.getBuilder(), buffer)
                                       .getOffset());
  return start +
         offset *
             DataLayout().getTypeSize(buffer.getElementType()).getFixedValue();
}

/// Builds the function that passes buffers to `kernel` as pointers. In a
/// caller, pointers would hide from upstream's analyses that the buffers are in
/// use.
static func::FuncOp buildAdapter(LLVM::LLVMFuncOp kernel, TypeRange types) {
  ImplicitLocOpBuilder builder(kernel.getLoc(), kernel.getContext());
  auto adapter = func::FuncOp::create(builder, kernel.getName().str() + "_tile",
                                      builder.getFunctionType(types, {}));
  adapter.setPrivate();
  adapter.setNoInline(true);
  kernel.setNoInline(true);
  builder.setInsertionPointToEnd(adapter.addEntryBlock());
  SmallVector<Value> arguments;
  for (auto [argument, type] :
       llvm::zip_equal(adapter.getArguments(), kernel.getArgumentTypes())) {
    Expr value(builder, argument);
    bool isBuffer = isa<MemRefType>(value.getType());
    if (isBuffer)
      value = getAddress(value);
    if (value.getType().isIndex())
      value = value.toInt(64);
    arguments.push_back(
        isBuffer ? value.make<LLVM::IntToPtrOp>(type, Value(value)) : value);
  }
  LLVM::CallOp::create(builder, kernel, arguments);
  func::ReturnOp::create(builder);
  return adapter;
}

static void convert(LaunchOp op, LLVM::LLVMFuncOp kernel,
                    KernelLibrary &library) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  SmallVector<Value> arguments, results;
  for (Value input : op.getInputs())
    arguments.push_back(toBuffer(builder, input, /*isOutput=*/false));
  for (Value output : op.getOutputs())
    arguments.push_back(toBuffer(builder, output, /*isOutput=*/true));
  auto outputs =
      llvm::to_vector(ArrayRef(arguments).take_back(op.getNumResults()));

  Value zero = Expr::getIndex(builder, 0), one = Expr::getIndex(builder, 1);
  auto loop = scf::ParallelOp::create(builder, zero, op.getTiles(), one);
  builder.setInsertionPointToStart(loop.getBody());
  arguments.append({loop.getInductionVars()[0],
                    allocate(builder, MemRefType::get(op.getScratchBytes(),
                                                      builder.getI8Type()))});
  StringRef adapter =
      library.add(buildAdapter(kernel, ValueRange(arguments).getTypes()));
  func::CallOp::create(builder, adapter, TypeRange(), arguments);

  builder.setInsertionPointAfter(loop);
  for (auto [result, buffer] : llvm::zip_equal(op.getResults(), outputs))
    result.replaceAllUsesWith(bufferization::ToTensorOp::create(
        builder, result.getType(), buffer, /*restrict=*/true,
        /*writable=*/true));
  op.erase();
}

namespace {
struct ConvertLaunchToCallsPass
    : fpq::impl::ConvertLaunchToCallsPassBase<ConvertLaunchToCallsPass> {
  ConvertLaunchToCallsPass() { buildLowerKernelsPipeline(lowering); }

  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    lowering.getDependentDialects(registry);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation(), kernels = takeKernels(module).release();
    module.push_back(kernels);
    if (failed(runPipeline(lowering, kernels)))
      return signalPassFailure();
    kernels->remove();
    SymbolTable symbols(module);
    for (Operation &op : llvm::make_early_inc_range(*kernels.getBody())) {
      // Both may declare a function of the C library.
      if (symbols.lookup(SymbolTable::getSymbolName(&op)))
        continue;
      op.remove();
      symbols.insert(&op);
    }
    kernels.erase();

    SmallVector<LaunchOp> launches;
    module.walk([&](LaunchOp op) { launches.push_back(op); });
    KernelLibrary library(module);
    for (LaunchOp op : launches) {
      auto kernel = symbols.lookup<LLVM::LLVMFuncOp>(op.getKernel());
      if (!kernel ||
          kernel.getNumArguments() != op.getKernelOperands().size() + 2) {
        op.emitOpError(
            "expected a generated kernel, which takes its buffers as pointers");
        return signalPassFailure();
      }
      convert(op, kernel, library);
    }
  }

  OpPassManager lowering{ModuleOp::getOperationName()};
};
} // namespace
