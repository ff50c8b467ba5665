//===- CallRuntime.cpp - Splits host code from kernels --------------------===//

#include "Parts/DeviceKernel.h"
#include "fpq/Runtime/Gpu.h"
#include "fpq/Target/Host/RuntimeCaller.h"
#include "fpq/Target/NVVM/Chip.h"
#include "fpq/Target/NVVM/Passes.h"

#include "mlir/Conversion/LLVMCommon/Pattern.h"
#include "mlir/Interfaces/DataLayoutInterfaces.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_CALLDEVICERUNTIMEPASS
#include "fpq/Target/NVVM/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;

static bool isOnDevice(Type type) {
  auto buffer = dyn_cast<BaseMemRefType>(type);
  return buffer && buffer.getMemorySpace();
}

/// LLVM pads an element such as an i24.
static int64_t getElementBytes(Type buffer) {
  return llvm::PowerOf2Ceil(
      DataLayout().getTypeSize(getElementTypeOrSelf(buffer)));
}

static Value addParameter(LLVM::LLVMFuncOp entry, Type type) {
  Value parameter = entry.front().addArgument(type, entry.getLoc());
  entry.setFunctionType(LLVM::LLVMFunctionType::get(
      entry.getFunctionType().getReturnType(),
      llvm::to_vector(entry.front().getArgumentTypes())));
  return parameter;
}

/// The one parameter is the struct that the host fills.
static Value receiveStruct(ImplicitLocOpBuilder &builder,
                           LLVM::LLVMFuncOp entry, Type layout) {
  Value fields = addParameter(entry, builder.getType<LLVM::LLVMPointerType>());
  entry.setArgAttrs(
      0,
      {{LLVM::LLVMDialect::getByValAttrName(), TypeAttr::get(layout)},
       {LLVM::LLVMDialect::getAlignAttrName(),
        builder.getI64IntegerAttr(kTensorMapBytes)},
       {NVVM::NVVMDialect::getGridConstantAttrName(), builder.getUnitAttr()}});
  return fields;
}

/// The parameters are the buffers, and then each scalar as one or two i32.
static SmallVector<Value> receiveFlat(ImplicitLocOpBuilder &builder,
                                      LLVM::LLVMFuncOp entry,
                                      func::FuncOp kernel) {
  ArrayRef<Type> types = kernel.getArgumentTypes().drop_back(2);
  auto arguments = llvm::map_to_vector<6>(types, [&](Type type) {
    return isa<LLVM::LLVMPointerType>(type) ? addParameter(entry, type)
                                            : nullptr;
  });
  auto addWord = [&] {
    return Expr(builder, addParameter(entry, builder.getI32Type()));
  };
  for (auto [argument, type] : llvm::zip_equal(arguments, types)) {
    if (argument)
      continue;
    int width = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
    Expr bits = addWord().toInt(width);
    if (width > 32)
      bits = bits | addWord().toInt(width) << 32;
    argument = type.isIndex() ? bits.to(type) : bits.bitcast(type);
  }
  return arguments;
}

namespace {
class DeviceCaller : public RuntimeCaller {
public:
  DeviceCaller(ModuleOp module, const Chip &chip)
      : RuntimeCaller(module), chip(chip) {
    ImplicitLocOpBuilder builder(module.getLoc(), module.getContext());
    auto bytes = LLVM::LLVMArrayType::get(builder.getI8Type(), 0);
    // MLIR's verifier takes tcgen05 for sm_100a's alone, but sm_103a has it
    // too.
    Attribute target = NVVM::NVVMTargetAttr::get(
        module.getContext(), /*optLevel=*/3, "nvptx64-nvidia-cuda", chip.target,
        chip.ptxVersion, /*targetFlags=*/nullptr, /*linkFiles=*/nullptr,
        /*verifyTarget=*/false);
    kernels = gpu::GPUModuleOp::create(builder, "fpq_kernels", target);
    symbols.insert(kernels);
    image = LLVM::GlobalOp::create(builder, bytes, /*isConstant=*/true,
                                   LLVM::Linkage::External, kDeviceImageSymbol,
                                   Attribute());
    if (Operation *other = symbols.lookup(kDeviceImageSymbol))
      fail(other) << "the name " << kDeviceImageSymbol << " is reserved";
    symbols.insert(image);
    builder.setInsertionPointToStart(kernels.getBody());
    // The swizzle of a tile repeats at this alignment.
    shared = LLVM::GlobalOp::create(builder, bytes, /*isConstant=*/false,
                                    LLVM::Linkage::External, "fpq_shared",
                                    Attribute(), 8 * kAtomBytes, kSharedSpace);
  }

  /// Makes `kernel` an entry point of the `gpu.module`.
  void moveToDevice(func::FuncOp kernel, bool isFlat) {
    auto builder =
        ImplicitLocOpBuilder::atBlockEnd(kernel.getLoc(), kernels.getBody());
    auto entry = LLVM::LLVMFuncOp::create(
        builder, kernel.getName(),
        LLVM::LLVMFunctionType::get(builder.getType<LLVM::LLVMVoidType>(), {}));
    entry->setDialectAttrs(kernel->getDialectAttrs());
    entry->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(),
                   builder.getUnitAttr());
    builder.setInsertionPointToStart(entry.addEntryBlock(builder));
    SmallVector<Value> arguments =
        isFlat
            ? receiveFlat(builder, entry, kernel)
            : loadArguments(builder, kernel,
                            receiveStruct(builder, entry, getLayout(kernel)));
    arguments.push_back(
        Expr(builder, NVVM::BlockIdXOp::create(builder, builder.getI32Type()))
            .to(builder.getIndexType()));
    arguments.push_back(LLVM::AddressOfOp::create(builder, shared));
    // The next kernel is then set up while this one runs.
    if (chip.capability >= kFirstCapabilityToOverlap)
      for (auto action : {NVVM::GridDepActionKind::wait,
                          NVVM::GridDepActionKind::launch_dependents})
        NVVM::GriddepcontrolOp::create(builder, action);

    IRRewriter rewriter(builder);
    rewriter.eraseOp(kernel.front().getTerminator());
    rewriter.inlineBlockBefore(&kernel.front(),
                               LLVM::ReturnOp::create(builder, ValueRange()),
                               arguments);
    kernel.erase();
  }

  void lowerHostOp(Operation *op) {
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    llvm::TypeSwitch<Operation *>(op)
        .Case<LaunchOp, MultiprocessorsOp, memref::AllocOp, memref::DeallocOp,
              memref::GetGlobalOp, memref::LoadOp>([&](auto known) {
          lower(builder, known);
          if (op->use_empty())
            op->erase();
        })
        .Default([&](Operation *) {
          if (touchesMemory(op))
            fail(op) << describeOp(op)
                     << " would have the host touch the GPU's memory";
        });
  }

private:
  /// Control flow only passes buffers on, and the ops that it runs are checked
  /// by themselves.
  bool touchesMemory(Operation *op) {
    if (auto call = dyn_cast<CallOpInterface>(op)) {
      auto callee = dyn_cast_if_present<FunctionOpInterface>(
          call.resolveCallableInTable(&callees));
      return !callee || callee.isExternal();
    }
    return !isa<RegionBranchOpInterface>(op) &&
           !op->hasTrait<OpTrait::IsTerminator>() && !isMemoryEffectFree(op);
  }

  InFlightDiagnostic fail(Operation *op) {
    hasFailed = true;
    return emitError(op->getLoc());
  }

  void lower(ImplicitLocOpBuilder &builder, MultiprocessorsOp op) {
    op.replaceAllUsesWith(castTo(
        builder, op.getType(),
        call(builder, "fpqGpuCountMultiprocessors", {}, builder.getI64Type())));
  }

  void lower(ImplicitLocOpBuilder &builder, LaunchOp op) {
    auto kernel = symbols.lookup<func::FuncOp>(op.getKernel());
    Type layout = getLayout(kernel);
    Value args = getStackSlot(op, layout);
    auto constant = [&](int64_t value) -> Value {
      return Expr::getIndex(builder, value);
    };
    for (auto [index, operand] : llvm::enumerate(op.getKernelOperands())) {
      Value field = getField(builder, layout, args, index);
      if (kernel.getArgAttr(index, kCountersAttr)) {
        Value count = emitProduct(
            builder, memref::getMixedSizes(builder, op.getLoc(), operand));
        LLVM::StoreOp::create(builder,
                              call(builder, "fpqGpuGetCounters", count,
                                   kernel.getArgumentTypes()[index]),
                              field);
        continue;
      }
      auto box =
          kernel.getArgAttrOfType<DenseI64ArrayAttr>(index, kTensorMapAttr);
      if (!box) {
        storeArgument(builder, operand, kernel.getArgumentTypes()[index],
                      field);
        continue;
      }
      SmallVector<OpFoldResult> sizes =
          memref::getMixedSizes(builder, op.getLoc(), operand);
      Value rowBytes = Expr::getIndex(builder, sizes.pop_back_val()) *
                       getElementBytes(operand.getType());
      call(builder, "fpqGpuMapRows",
           {field, getAddress(builder, operand), emitProduct(builder, sizes),
            rowBytes, constant(box[0]), constant(box[1])});
    }
    auto threads = kernel->getAttrOfType<DenseI32ArrayAttr>(
        NVVM::NVVMDialect::getReqntidAttrName());
    call(builder, "fpqGpuLaunch",
         {LLVM::AddressOfOp::create(builder, image),
          getString(builder, op.getKernel()), op.getTiles(),
          constant(threads[0]), constant(op.getScratchBytes()), args});
  }

  /// Replaces `buffer` with the row-major array at the address that `locate`
  /// gives for its size.
  void
  replaceBuffer(ImplicitLocOpBuilder &builder, TypedValue<MemRefType> buffer,
                ValueRange dynamicSizes,
                function_ref<Value(Value bytes, Type addressType)> locate) {
    Location loc = builder.getLoc();
    MemRefType type = buffer.getType();
    auto descriptor =
        MemRefDescriptor::poison(builder, loc, converter.convertType(type));
    Expr stride = Expr::getIndex(builder, 1);
    SmallVector<OpFoldResult> sizes =
        getMixedValues(type.getShape(), dynamicSizes, builder);
    for (size_t dim = sizes.size(); dim-- > 0;) {
      Expr size = Expr::getIndex(builder, sizes[dim]);
      descriptor.setSize(builder, loc, dim, size.toInt(64));
      descriptor.setStride(builder, loc, dim, stride.toInt(64));
      stride = stride * size;
    }
    Value address =
        locate(stride * getElementBytes(type), descriptor.getElementPtrType());
    descriptor.setAllocatedPtr(builder, loc, address);
    descriptor.setAlignedPtr(builder, loc, address);
    descriptor.setConstantOffset(builder, loc, 0);
    buffer.replaceAllUsesWith(castTo(builder, type, descriptor));
  }

  void lower(ImplicitLocOpBuilder &builder, memref::AllocOp op) {
    replaceBuffer(builder, op.getMemref(), op.getDynamicSizes(),
                  [&](Value bytes, Type addressType) {
                    return call(builder, "fpqGpuAlloc", bytes, addressType);
                  });
  }

  void lower(ImplicitLocOpBuilder &builder, memref::DeallocOp op) {
    MemRefDescriptor descriptor(
        castTo(builder, converter.convertType(op.getMemref().getType()),
               op.getMemref()));
    call(builder, "fpqGpuFree", descriptor.allocatedPtr(builder, op.getLoc()));
  }

  /// The global itself stays on the host, and is uploaded once.
  void lower(ImplicitLocOpBuilder &builder, memref::GetGlobalOp op) {
    MemRefType onHost = MemRefType::Builder(op.getType()).setMemorySpace({});
    symbols.lookup<memref::GlobalOp>(op.getName()).setType(onHost);
    Value source = getAddress(
        builder, memref::GetGlobalOp::create(builder, onHost, op.getName()));
    replaceBuffer(builder, op.getResult(), {},
                  [&](Value bytes, Type addressType) {
                    return call(builder, "fpqGpuGetConstant",
                                {LLVM::AddressOfOp::create(builder, image),
                                 source, bytes},
                                addressType);
                  });
  }

  void lower(ImplicitLocOpBuilder &builder, memref::LoadOp op) {
    auto convert = [&](Value value) {
      return castTo(builder, converter.convertType(value.getType()), value);
    };
    Value source = LLVM::getStridedElementPtr(
        builder, op.getLoc(), converter, op.getMemRefType(),
        convert(op.getMemRef()), llvm::map_to_vector(op.getIndices(), convert));
    Value slot = getStackSlot(op, getFieldType(op.getType()));
    call(builder, "fpqGpuDownload",
         {slot, source,
          Expr::getIndex(builder, getElementBytes(op.getMemRefType()))});
    op.replaceAllUsesWith(loadArgument(builder, op.getType(), slot));
  }

  const Chip &chip;
  gpu::GPUModuleOp kernels;
  LLVM::GlobalOp image, shared;
  SymbolTableCollection callees;
};

struct CallDeviceRuntimePass
    : fpq::impl::CallDeviceRuntimePassBase<CallDeviceRuntimePass> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<Chip> chip = Chip::get(getOperation());
    if (failed(chip))
      return signalPassFailure();
    SmallVector<func::FuncOp> kernels;
    SmallVector<Operation *> hostOps;
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      if (function->hasAttr(kKernelAttr))
        kernels.push_back(function);
      else
        function.walk([&](Operation *op) {
          if (isa<MultiprocessorsOp>(op) ||
              llvm::any_of(op->getOperandTypes(), isOnDevice) ||
              llvm::any_of(op->getResultTypes(), isOnDevice))
            hostOps.push_back(op);
        });
    }
    DeviceCaller caller(getOperation(), *chip);
    for (Operation *op : hostOps)
      caller.lowerHostOp(op);
    for (func::FuncOp kernel : kernels)
      caller.moveToDevice(kernel, flatParameters);
    if (caller.hasFailed)
      signalPassFailure();
  }
};
} // namespace
