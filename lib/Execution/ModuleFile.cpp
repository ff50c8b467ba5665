//===- ModuleFile.cpp - A module read from a file -------------------------===//

#include "fpq/Execution/ModuleFile.h"

#include "fpq/Execution/Checkpoint.h"
#include "fpq/Execution/Executable.h"

#include "mlir/Parser/Parser.h"

using namespace mlir;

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
  if (module && !flags.weights.empty() &&
      failed(bindWeights(*module, flags.weights)))
    module = nullptr;
}
