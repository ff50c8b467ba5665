//===- Jit.cpp - The LLVM dialect to machine code -------------------------===//

#include "Jit.h"

#include "Translation.h"
#include "fpq/Runtime/Runtime.h"

#include "fpq/Runtime/Gpu.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"

using namespace mlir;
using namespace mlir::fpq;

using Addresses = llvm::StringMap<const void *>;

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
    addSlotWrapper(*translation->code->getFunction(entry));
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
