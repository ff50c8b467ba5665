//===- EntryPoints.cpp - Kernels as a GPU starts them ---------------------===//

#include "EntryPoints.h"

#include "Kernel/DeviceKernel.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;

static constexpr int64_t kTensorMapBytes = 128;

EntryPoints::EntryPoints(ModuleOp module, const Chip &chip)
    : RuntimeCaller(module) {
  ImplicitLocOpBuilder builder(module.getLoc(), module.getContext());
  auto bytes = LLVM::LLVMArrayType::get(builder.getI8Type(), 0);
  Attribute target = NVVM::NVVMTargetAttr::get(
      module.getContext(), /*optLevel=*/3, "nvptx64-nvidia-cuda", chip.target,
      chip.ptxVersion);
  kernels = gpu::GPUModuleOp::create(builder, "fpq_kernels", target);
  symbols.insert(kernels);
  builder.setInsertionPointToStart(kernels.getBody());
  // The swizzle of a tile repeats at this alignment.
  shared = LLVM::GlobalOp::create(builder, bytes, /*isConstant=*/false,
                                  LLVM::Linkage::External, "fpq_shared",
                                  Attribute(), 8 * kAtomBytes, kSharedSpace);
}

LLVM::LLVMStructType EntryPoints::getLayout(func::FuncOp kernel) {
  SmallVector<Type> fields;
  // As a vector, a tensor map is aligned to its size.
  for (auto [index, type] :
       llvm::enumerate(kernel.getArgumentTypes().drop_back(2)))
    fields.push_back(
        kernel.getArgAttr(index, kTensorMapAttr)
            ? VectorType::get(kTensorMapBytes / 8,
                              IntegerType::get(type.getContext(), 64))
            : getFieldType(type));
  return LLVM::LLVMStructType::getLiteral(kernel.getContext(), fields);
}

static Value addParameter(LLVM::LLVMFuncOp entry, Type type) {
  Value parameter = entry.front().addArgument(type, entry.getLoc());
  entry.setFunctionType(LLVM::LLVMFunctionType::get(
      entry.getFunctionType().getReturnType(),
      llvm::to_vector(entry.front().getArgumentTypes())));
  return parameter;
}

/// The one parameter is the struct that the host fills.
SmallVector<Value> EntryPoints::receiveStruct(ImplicitLocOpBuilder &builder,
                                              LLVM::LLVMFuncOp entry,
                                              func::FuncOp kernel) {
  LLVM::LLVMStructType layout = getLayout(kernel);
  Value fields = addParameter(entry, pointer);
  entry.setArgAttrs(
      0,
      {{LLVM::LLVMDialect::getByValAttrName(), TypeAttr::get(layout)},
       {LLVM::LLVMDialect::getAlignAttrName(),
        builder.getI64IntegerAttr(kTensorMapBytes)},
       {NVVM::NVVMDialect::getGridConstantAttrName(), builder.getUnitAttr()}});
  SmallVector<Value> arguments;
  for (auto [index, type] :
       llvm::enumerate(kernel.getArgumentTypes().drop_back(2))) {
    Value field = getField(builder, layout, fields, index);
    arguments.push_back(kernel.getArgAttr(index, kTensorMapAttr)
                            ? field
                            : loadArgument(builder, type, field));
  }
  return arguments;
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

void EntryPoints::moveToDevice(func::FuncOp kernel, bool isFlat) {
  auto builder =
      ImplicitLocOpBuilder::atBlockEnd(kernel.getLoc(), kernels.getBody());
  auto entry = LLVM::LLVMFuncOp::create(
      builder, kernel.getName(),
      LLVM::LLVMFunctionType::get(builder.getType<LLVM::LLVMVoidType>(), {}));
  entry->setDialectAttrs(kernel->getDialectAttrs());
  entry->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(),
                 builder.getUnitAttr());
  builder.setInsertionPointToStart(entry.addEntryBlock(builder));
  SmallVector<Value> arguments = isFlat ? receiveFlat(builder, entry, kernel)
                                        : receiveStruct(builder, entry, kernel);
  arguments.push_back(
      Expr(builder, NVVM::BlockIdXOp::create(builder, builder.getI32Type()))
          .to(builder.getIndexType()));
  arguments.push_back(LLVM::AddressOfOp::create(builder, shared));

  IRRewriter rewriter(builder);
  rewriter.eraseOp(kernel.front().getTerminator());
  rewriter.inlineBlockBefore(&kernel.front(),
                             LLVM::ReturnOp::create(builder, ValueRange()),
                             arguments);
  kernel.erase();
}
