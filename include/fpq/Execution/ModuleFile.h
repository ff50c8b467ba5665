//===- ModuleFile.h - A module read from a file -----------------*- C++ -*-===//

#ifndef FPQ_EXECUTION_MODULEFILE_H
#define FPQ_EXECUTION_MODULEFILE_H

#include "fpq/Support/Outputs.h"
#include "fpq/Support/Remarks.h"
#include "fpq/Support/ToolMain.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/SourceMgr.h"

namespace mlir::fpq {

/// The flags of a tool that reads a module and compiles it.
struct ModuleFlags {
  using Text = llvm::cl::opt<std::string>;
  using Help = llvm::cl::desc;

  /// Also registers MLIR's flags for printing and timing passes.
  ModuleFlags();
  /// Has `outputs` protect the module and its weights, also from those flags.
  llvm::Error addInputs(Outputs &outputs) const;

  llvm::cl::OptionCategory category{"fpq options"};
  llvm::cl::cat own{category};
  Text path{llvm::cl::Positional, llvm::cl::Required, Help("<module>"), own};
  Text weights{"weights", llvm::cl::value_desc("checkpoint"),
               Help("Where the weights are that the module only names"), own};
  Text plans{"plans", llvm::cl::value_desc("file"),
             Help("The plans that `fpq tune -o` has written"), own};
  Text target{"target", llvm::cl::init("cpu"),
              Help("cpu, reference, an NVIDIA chip such as sm_90a, or for a "
                   "vmfb gfx950"),
              own};
  Text cpu{"cpu", Help("A processor's LLVM name, or host"), own};
  Text triple{"triple", Help("The target triple"), own};
};

/// Owns a module and its context, and prints their diagnostics.
class ModuleFile {
public:
  /// Reads text or bytecode. "-" is standard input. Then binds the weights
  /// and the plans.
  explicit ModuleFile(const ModuleFlags &flags,
                      bool allowsUnregistered = false);

  /// Returns null if the file could not be read, which has been reported.
  ModuleOp get() const { return module.get(); }

private:
  /// Shared, so that blobs in bytecode are used where they are mapped.
  std::shared_ptr<llvm::SourceMgr> sources =
      std::make_shared<llvm::SourceMgr>();
  MLIRContext context;
  DiagnosticPrinter handler{*sources, &context};
  OwningOpRef<ModuleOp> module;
};

} // namespace mlir::fpq

#endif // FPQ_EXECUTION_MODULEFILE_H
