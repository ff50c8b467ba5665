//===- ModuleFile.cpp - A module read from a file -------------------------===//

#include "fpq/Execution/ModuleFile.h"

#include "fpq/Execution/Checkpoint.h"
#include "fpq/Execution/Executable.h"
#include "fpq/Kernel/TunedPlans.h"
#include "fpq/Pipelines/Pipelines.h"

#include "mlir/IR/AsmState.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Support/Timing.h"

using namespace mlir;

fpq::ModuleFlags::ModuleFlags() {
  setVersionPrinter();
  // The flags that print the IR around a pass take the names of known ones.
  registerPassesAndPipelines();
  registerAsmPrinterCLOptions();
  registerMLIRContextCLOptions();
  registerPassManagerCLOptions();
  registerDefaultTimingManagerCLOptions();
  SmallVector<llvm::cl::Option *> reproducers;
  for (const auto &[name, flag] : llvm::cl::getRegisteredOptions()) {
    if (name.starts_with("mlir-pass-pipeline-"))
      reproducers.push_back(flag);
    else if (name.starts_with("mlir-"))
      flag->addCategory(category);
  }
  // A reproducer is for fpq-opt, which can run it.
  for (llvm::cl::Option *flag : reproducers)
    flag->removeArgument();
}

llvm::Error fpq::ModuleFlags::addInputs(Outputs &outputs) const {
  if (llvm::Error error = outputs.addInputs(path.getValue()))
    return error;
  if (!plans.empty())
    if (llvm::Error error = outputs.addInputs(plans.getValue()))
      return error;
  if (llvm::Error error = outputs.addCheckpoint(weights))
    return error;
  return outputs.reservePrintTree(getPathFlag("mlir-print-ir-tree-dir"));
}

static LogicalResult readPlans(ModuleOp module, StringRef path) {
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file)
    return emitError(UnknownLoc::get(module.getContext()))
           << toString(llvm::createFileError(path, file.getError()));
  return fpq::attachTunedPlans(module, (*file)->getBuffer(), path);
}

fpq::ModuleFile::ModuleFile(const ModuleFlags &flags, bool allowsUnregistered) {
  DialectRegistry registry;
  registerExecutionDialects(registry);
  registerSingleModuleExtension(registry);
  context.appendDialectRegistry(registry);
  context.allowUnregisteredDialects(allowsUnregistered);
  context.printOpOnDiagnostic(false);

  auto file = llvm::MemoryBuffer::getFileOrSTDIN(
      flags.path, /*IsText=*/false, /*RequiresNullTerminator=*/true,
      llvm::Align(64));
  if (!file) {
    emitError(UnknownLoc::get(&context))
        << toString(llvm::createFileError(flags.path, file.getError()));
    return;
  }
  sources->AddNewSourceBuffer(std::move(*file), SMLoc());
  module = parseSourceFile<ModuleOp>(sources, &context);
  if (module && !flags.plans.empty() && failed(readPlans(*module, flags.plans)))
    module = nullptr;
  if (module && !flags.weights.empty() &&
      failed(bindWeights(*module, flags.weights)))
    module = nullptr;
}
