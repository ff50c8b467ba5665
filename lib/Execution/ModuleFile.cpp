//===- ModuleFile.cpp - A module read from a file -------------------------===//

#include "fpq/Execution/ModuleFile.h"

#include "fpq/Dialect/FPQ.h"
#include "fpq/Execution/Executable.h"

#include "mlir/Parser/Parser.h"

using namespace mlir;

fpq::ModuleFile::ModuleFile(StringRef path, bool allowsUnregistered) {
  DialectRegistry registry;
  registerExecutionDialects(registry);
  registerSingleModuleExtension(registry);
  context.appendDialectRegistry(registry);
  context.allowUnregisteredDialects(allowsUnregistered);
  context.printOpOnDiagnostic(false);

  auto file = llvm::MemoryBuffer::getFileOrSTDIN(
      path, /*IsText=*/false, /*RequiresNullTerminator=*/true, llvm::Align(64));
  if (!file) {
    emitError(UnknownLoc::get(&context))
        << toString(llvm::createFileError(path, file.getError()));
    return;
  }
  sources->AddNewSourceBuffer(std::move(*file), SMLoc());
  module = parseSourceFile<ModuleOp>(sources, &context);
}
