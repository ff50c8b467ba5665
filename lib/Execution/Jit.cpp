//===- Jit.cpp - The LLVM dialect to machine code -------------------------===//

#include "Jit.h"

#include "Translation.h"
#include "fpq/Runtime/Runtime.h"

#include "fpq/Runtime/Gpu.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/IR/IRBuilder.h"

using namespace mlir;
using namespace mlir::fpq;

using Addresses = llvm::StringMap<const void *>;

std::string fpq::getWrapperName(StringRef entry) {
  return ("fpq.call." + entry).str();
}

/// Passes each scalar in the struct or array `value` to `use`, in order.
static void forEachScalar(llvm::IRBuilder<> &builder, llvm::Value *value,
                          function_ref<void(llvm::Value *)> use) {
  llvm::Type *type = value->getType();
  if (!type->isAggregateType())
    return use(value);
  uint64_t count = type->isStructTy() ? type->getStructNumElements()
                                      : type->getArrayNumElements();
  for (unsigned i = 0; i < count; ++i)
    forEachScalar(builder, builder.CreateExtractValue(value, i), use);
}

static void addWrapper(llvm::Function &entry) {
  llvm::IRBuilder<> builder(entry.getContext());
  auto *wrapper = llvm::Function::Create(
      llvm::FunctionType::get(builder.getVoidTy(), builder.getPtrTy(), false),
      llvm::Function::ExternalLinkage, getWrapperName(entry.getName()),
      entry.getParent());
  builder.SetInsertPoint(
      llvm::BasicBlock::Create(entry.getContext(), "", wrapper));
  uint64_t slot = 0;
  auto nextSlot = [&] {
    return builder.CreateConstGEP1_64(builder.getInt64Ty(), wrapper->getArg(0),
                                      slot++);
  };
  SmallVector<llvm::Value *> arguments;
  for (llvm::Argument &argument : entry.args())
    arguments.push_back(builder.CreateLoad(argument.getType(), nextSlot()));
  llvm::Value *result = builder.CreateCall(&entry, arguments);
  if (!result->getType()->isVoidTy())
    forEachScalar(builder, result, [&](llvm::Value *scalar) {
      builder.CreateStore(scalar, nextSlot());
    });
  builder.CreateRetVoid();

  hideEntry(entry);
}

static llvm::Error define(llvm::orc::LLJIT &jit, const Addresses &addresses) {
  llvm::orc::SymbolMap symbols;
  for (const auto &[name, address] : addresses)
    symbols[jit.mangleAndIntern(name)] = {
        llvm::orc::ExecutorAddr::fromPtr(address),
        llvm::JITSymbolFlags::Exported};
  return jit.getMainJITDylib().define(llvm::orc::absoluteSymbols(symbols));
}

#define FPQ_SYMBOL(name) {#name, reinterpret_cast<void *>(name)}

llvm::Expected<std::unique_ptr<llvm::orc::LLJIT>>
fpq::compileInProcess(ModuleOp module, ArrayRef<std::string> entries) {
  Addresses addresses = {
      {"__truncsfbf2", reinterpret_cast<void *>(fpqTruncateToBF16)},

      FPQ_SYMBOL(fpqAlloc),
      FPQ_SYMBOL(fpqFail),
      FPQ_SYMBOL(fpqFree),
      FPQ_SYMBOL(fpqGpuAlloc),
      FPQ_SYMBOL(fpqGpuDownload),
      FPQ_SYMBOL(fpqGpuFree),
      FPQ_SYMBOL(fpqGpuGetConstant),
      FPQ_SYMBOL(fpqGpuLaunch),
      FPQ_SYMBOL(fpqGpuMapRows),
      FPQ_SYMBOL(fpqParallelFor)};
  llvm::Expected<Translation> translation = Translation::get(module);
  if (!translation)
    return translation.takeError();
  for (const auto &[name, bytes] : translation->weights)
    addresses[name] = bytes.data();
  for (const std::string &entry : entries)
    addWrapper(*translation->code->getFunction(entry));
  if (llvm::Error error = translation->optimize())
    return error;

  const llvm::TargetMachine &machine =
      translation->processor.getTargetMachine();
  llvm::orc::JITTargetMachineBuilder target(machine.getTargetTriple());
  target.setCPU(machine.getTargetCPU().str())
      .setFeatures(machine.getTargetFeatureString())
      .setRelocationModel(llvm::Reloc::PIC_)
      .setCodeModel(llvm::CodeModel::Small);
  auto jit =
      llvm::orc::LLJITBuilder().setJITTargetMachineBuilder(target).create();
  if (!jit)
    return jit;
  if (llvm::Error error = define(**jit, addresses))
    return error;
  if (llvm::Error error = (*jit)->addIRModule(
          {std::move(translation->code), std::move(translation->context)}))
    return error;
  return jit;
}
