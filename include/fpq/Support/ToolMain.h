//===- ToolMain.h - What the tools' mains share -----------------*- C++ -*-===//

#ifndef FPQ_SUPPORT_TOOLMAIN_H
#define FPQ_SUPPORT_TOOLMAIN_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/InitLLVM.h"

namespace mlir::fpq {

/// Returns standard error, with everything escaped that a terminal would act
/// on. Diagnostics quote users' names and source lines.
raw_ostream &getTerminal();

/// Returns the path in a flag of the pass manager's, which has no getter.
StringRef getPathFlag(StringRef name);

/// Has `--version` print fpq's version beside LLVM's.
void setVersionPrinter();

/// As `llvm::InitLLVM`, but running out of memory is an error like any other,
/// and a crash always ends the process.
class ToolMain {
public:
  ToolMain(const char *name, int &argc, char **&argv);

  /// Prints any error, and returns the exit status.
  /// False stands for a failure that a diagnostic has explained.
  int finish(llvm::Expected<bool> succeeded) const;

private:
  const char *name;
  std::optional<llvm::InitLLVM> init;
};

} // namespace mlir::fpq

#endif // FPQ_SUPPORT_TOOLMAIN_H
