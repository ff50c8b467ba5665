//===- ModuleFile.h - A module read from a file -----------------*- C++ -*-===//

#ifndef FPQ_EXECUTION_MODULEFILE_H
#define FPQ_EXECUTION_MODULEFILE_H

#include "fpq/Support/ToolMain.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/SourceMgr.h"

namespace mlir::fpq {

/// Owns a module and its context, and prints their diagnostics.
class ModuleFile {
public:
  /// Reads text or bytecode. "-" is standard input.
  explicit ModuleFile(StringRef path, bool allowsUnregistered = false);

  /// Returns null if the file could not be read, which has been reported.
  ModuleOp get() const { return module.get(); }

private:
  /// Shared, so that blobs in bytecode are used where they are mapped.
  std::shared_ptr<llvm::SourceMgr> sources =
      std::make_shared<llvm::SourceMgr>();
  MLIRContext context;
  SourceMgrDiagnosticHandler handler{*sources, &context, getTerminal()};
  OwningOpRef<ModuleOp> module;
};

} // namespace mlir::fpq

#endif // FPQ_EXECUTION_MODULEFILE_H
