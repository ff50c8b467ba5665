//===- Jit.cpp - Links machine code into this process ---------------------===//

#include "Jit.h"

#include "PerfMap.h"
#include "fpq/Execution/Profile.h"
#include "fpq/Runtime/Gpu.h"
#include "fpq/Runtime/Runtime.h"

#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/ExecutionUtils.h"

using namespace mlir;
using namespace mlir::fpq;
namespace orc = llvm::orc;

#define FPQ_SYMBOL(name) {#name, reinterpret_cast<void *>(name)}

llvm::Expected<std::unique_ptr<orc::LLJIT>>
fpq::createJit(const Processor &processor,
               const llvm::StringMap<ArrayRef<char>> &weights,
               function_ref<llvm::Error(orc::LLJIT &)> addCode) {
  llvm::StringMap<const void *> addresses = {
      {"__truncdfbf2", reinterpret_cast<void *>(fpqTruncateF64ToBF16)},
      {"__truncsfbf2", reinterpret_cast<void *>(fpqTruncateToBF16)},
      {"fpqStartTimer", reinterpret_cast<void *>(Profile::startTimer)},
      {"fpqStopTimer", reinterpret_cast<void *>(Profile::stopTimer)},
      FPQ_SYMBOL(fpqAlloc),
      FPQ_SYMBOL(fpqFail),
      FPQ_SYMBOL(fpqFailWithValues),
      FPQ_SYMBOL(fpqFree),
      FPQ_SYMBOL(fpqGpuAlloc),
      FPQ_SYMBOL(fpqGpuCountMultiprocessors),
      FPQ_SYMBOL(fpqGpuDownload),
      FPQ_SYMBOL(fpqGpuFree),
      FPQ_SYMBOL(fpqGpuGetConstant),
      FPQ_SYMBOL(fpqGpuGetCounters),
      FPQ_SYMBOL(fpqGpuLaunch),
      FPQ_SYMBOL(fpqGpuMapRows),
      FPQ_SYMBOL(fpqParallelFor)};
  for (const auto &[name, bytes] : weights)
    addresses[name] = bytes.data();

  const llvm::TargetMachine &machine = processor.getTargetMachine();
  orc::JITTargetMachineBuilder target(machine.getTargetTriple());
  target.setCPU(machine.getTargetCPU().str())
      .setFeatures(machine.getTargetFeatureString())
      .setRelocationModel(llvm::Reloc::PIC_)
      .setCodeModel(llvm::CodeModel::Small);
  auto jit = orc::LLJITBuilder().setJITTargetMachineBuilder(target).create();
  if (!jit)
    return jit;
  listFunctionsForPerf(**jit);
  // A host such as Python has these loaded, but not among its global symbols.
  for (const char *library : {"libgcc_s.so.1", "libm.so.6"}) {
    auto generator = orc::DynamicLibrarySearchGenerator::Load(
        library, (*jit)->getDataLayout().getGlobalPrefix());
    if (!generator)
      return generator.takeError();
    (*jit)->getMainJITDylib().addGenerator(std::move(*generator));
  }
  orc::SymbolMap symbols;
  for (const auto &[name, address] : addresses)
    symbols[(*jit)->mangleAndIntern(name)] = {
        orc::ExecutorAddr::fromPtr(address), llvm::JITSymbolFlags::Exported};
  if (llvm::Error error =
          (*jit)->getMainJITDylib().define(orc::absoluteSymbols(symbols)))
    return error;
  if (llvm::Error error = addCode(**jit))
    return error;
  return jit;
}
