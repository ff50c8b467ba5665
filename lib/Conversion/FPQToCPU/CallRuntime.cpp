//===- CallRuntime.cpp - Calls into the runtime ---------------------------===//
//
// A launch stores its operands in a struct on the stack, and hands the runtime
// a trampoline that loads them again and calls the kernel. Both sides are built
// with casts between MLIR's and LLVM's types, which cancel once the rest of the
// module is converted.
//
//===----------------------------------------------------------------------===//

#include "fpq/Conversion/FPQToCPU/Passes.h"

#include "fpq/Dialect/IR/FPQ.h"

#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/FunctionCallUtils.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_CALLRUNTIMEPASS
#include "fpq/Conversion/FPQToCPU/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

static Value castTo(ImplicitLocOpBuilder &builder, Type type, Value value) {
  if (value.getType() == type)
    return value;
  return UnrealizedConversionCastOp::create(builder, type, value).getResult(0);
}

/// Returns whether a buffer's type tells all but its address.
static bool isAddressEnough(Type type) {
  auto buffer = dyn_cast<MemRefType>(type);
  if (!buffer || !buffer.hasStaticShape())
    return false;
  auto [strides, offset] = buffer.getStridesAndOffset();
  return ShapedType::isStatic(offset) && ShapedType::isStaticShape(strides);
}

namespace {
class RuntimeCaller {
public:
  explicit RuntimeCaller(ModuleOp module)
      : module(module), symbols(module), converter(module.getContext()),
        pointer(LLVM::LLVMPointerType::get(module.getContext())),
        i64(IntegerType::get(module.getContext(), 64)) {}

  LogicalResult lower(LaunchOp op) {
    ImplicitLocOpBuilder builder(op.getLoc(), op);
    auto kernel = symbols.lookup<func::FuncOp>(op.getKernel());
    ArrayRef<Type> parameters = kernel.getArgumentTypes().drop_back(2);
    SmallVector<Type> fields =
        llvm::map_to_vector(parameters, [&](Type type) -> Type {
          return isAddressEnough(type) ? pointer : converter.convertType(type);
        });
    if (op.getNumResults() != 0 || llvm::is_contained(fields, nullptr))
      return op.emitOpError("expected buffers and scalars that LLVM has");

    auto layout = LLVM::LLVMStructType::getLiteral(op.getContext(), fields);
    Value args = getStackSlot(op, layout);
    for (auto [index, operand, parameter] :
         llvm::enumerate(op.getKernelOperands(), parameters))
      LLVM::StoreOp::create(builder, toField(builder, operand, parameter),
                            getField(builder, layout, args, index));
    Value trampoline =
        LLVM::AddressOfOp::create(builder, getTrampoline(kernel, layout));
    Value scratchBytes =
        LLVM::ConstantOp::create(builder, i64, op.getScratchBytesAttr());
    LogicalResult result = call(
        builder, "fpqParallelFor",
        {trampoline, args, castTo(builder, i64, op.getTiles()), scratchBytes});
    op.erase();
    return result;
  }

  LogicalResult lower(cf::AssertOp op) {
    ImplicitLocOpBuilder builder(op.getLoc(), op);
    Block *before = op->getBlock();
    Block *after = before->splitBlock(op);
    Block *failed =
        builder.createBlock(before->getParent(), before->getParent()->end());
    LogicalResult result = call(builder, "fpqFail", getMessage(builder, op));
    LLVM::UnreachableOp::create(builder);
    builder.setInsertionPointToEnd(before);
    cf::CondBranchOp::create(builder, op.getArg(), after, failed);
    op.erase();
    return result;
  }

private:
  LogicalResult call(ImplicitLocOpBuilder &builder, StringRef name,
                     ValueRange arguments) {
    FailureOr<LLVM::LLVMFuncOp> callee = LLVM::lookupOrCreateFn(
        builder, module, name, llvm::to_vector(arguments.getTypes()),
        LLVM::LLVMVoidType::get(builder.getContext()), /*isVarArg=*/false,
        /*isReserved=*/true);
    if (succeeded(callee))
      LLVM::CallOp::create(builder, *callee, arguments);
    return callee;
  }

  Value getMessage(ImplicitLocOpBuilder &builder, cf::AssertOp op) {
    std::string text;
    llvm::raw_string_ostream stream(text);
    if (auto loc = op.getLoc()->findInstanceOf<FileLineColLoc>())
      stream << loc.getFilename().getValue() << ":" << loc.getLine() << ":"
             << loc.getColumn() << ": ";
    stream << op.getMsg() << '\0';

    ImplicitLocOpBuilder detached(op.getLoc(), op.getContext());
    auto global = LLVM::GlobalOp::create(
        detached, LLVM::LLVMArrayType::get(builder.getI8Type(), text.size()),
        /*isConstant=*/true, LLVM::Linkage::Private,
        "fpq_message" + std::to_string(messages++),
        builder.getStringAttr(text));
    symbols.insert(global);
    return LLVM::AddressOfOp::create(builder, global);
  }

  /// Returns stack memory for the struct. A function's launches share it.
  Value getStackSlot(LaunchOp op, Type layout) {
    Region &body = op->getParentOfType<FunctionOpInterface>().getFunctionBody();
    Value &slot = stackSlots[{&body, layout}];
    if (!slot) {
      auto builder =
          ImplicitLocOpBuilder::atBlockBegin(op.getLoc(), &body.front());
      Value one = LLVM::ConstantOp::create(builder, i64, 1);
      slot = LLVM::AllocaOp::create(builder, pointer, layout, one);
    }
    return slot;
  }

  Value getField(ImplicitLocOpBuilder &builder, Type layout, Value args,
                 size_t index) {
    return LLVM::GEPOp::create(
        builder, pointer, layout, args,
        ArrayRef<LLVM::GEPArg>{0, static_cast<int32_t>(index)});
  }

  Value toField(ImplicitLocOpBuilder &builder, Value operand, Type parameter) {
    Value value =
        castTo(builder, converter.convertType(operand.getType()), operand);
    if (isAddressEnough(parameter))
      return MemRefDescriptor(value).alignedPtr(builder, builder.getLoc());
    if (parameter != operand.getType())
      return MemRefDescriptor(value).bufferPtr(
          builder, builder.getLoc(), converter,
          cast<MemRefType>(operand.getType()));
    return value;
  }

  LLVM::LLVMFuncOp getTrampoline(func::FuncOp kernel,
                                 LLVM::LLVMStructType layout) {
    LLVM::LLVMFuncOp &trampoline = trampolines[kernel];
    if (trampoline)
      return trampoline;
    ImplicitLocOpBuilder builder(kernel.getLoc(), kernel.getContext());
    auto type = LLVM::LLVMFunctionType::get(
        LLVM::LLVMVoidType::get(kernel.getContext()), {pointer, i64, pointer});
    trampoline =
        LLVM::LLVMFuncOp::create(builder, kernel.getName().str() + "_tile",
                                 type, LLVM::Linkage::Internal);
    symbols.insert(trampoline);
    builder.setInsertionPointToStart(trampoline.addEntryBlock(builder));

    SmallVector<Value> arguments;
    for (auto [index, field, parameter] : llvm::enumerate(
             layout.getBody(), kernel.getArgumentTypes().drop_back(2))) {
      Value value = LLVM::LoadOp::create(
          builder, field,
          getField(builder, layout, trampoline.getArgument(0), index));
      if (isAddressEnough(parameter))
        value = MemRefDescriptor::fromStaticShape(
            builder, builder.getLoc(), converter, cast<MemRefType>(parameter),
            value);
      arguments.push_back(castTo(builder, parameter, value));
    }
    arguments.push_back(
        castTo(builder, builder.getIndexType(), trampoline.getArgument(1)));
    arguments.push_back(trampoline.getArgument(2));
    func::CallOp::create(builder, kernel, arguments);
    LLVM::ReturnOp::create(builder, ValueRange());
    return trampoline;
  }

  ModuleOp module;
  SymbolTable symbols;
  LLVMTypeConverter converter;
  Type pointer, i64;
  int64_t messages = 0;
  DenseMap<Operation *, LLVM::LLVMFuncOp> trampolines;
  DenseMap<std::pair<Region *, Type>, Value> stackSlots;
};

struct CallRuntimePass : fpq::impl::CallRuntimePassBase<CallRuntimePass> {
  void runOnOperation() override {
    SmallVector<Operation *> ops;
    getOperation().walk([&](Operation *op) {
      if (isa<LaunchOp, cf::AssertOp>(op))
        ops.push_back(op);
    });
    RuntimeCaller caller(getOperation());
    // From the end, so that splitting a block moves each op only once.
    for (Operation *op : llvm::reverse(ops)) {
      auto launch = dyn_cast<LaunchOp>(op);
      if (failed(launch ? caller.lower(launch)
                        : caller.lower(cast<cf::AssertOp>(op))))
        return signalPassFailure();
    }
  }
};
} // namespace
