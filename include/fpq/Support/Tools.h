//===- Tools.h - Other programs that finish a compilation -------*- C++ -*-===//

#ifndef FPQ_SUPPORT_TOOLS_H
#define FPQ_SUPPORT_TOOLS_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/Error.h"

namespace mlir::fpq {

/// Returns the folder of the running program.
std::string getOwnFolder();

/// Looks beside this program, in `folder`, and then on the path. The error
/// names the `remedy`.
llvm::Expected<std::string> findTool(StringRef name, StringRef remedy,
                                     StringRef folder = {});

/// A temporary folder, for a tool's files.
class Workspace {
public:
  Workspace() = default;
  Workspace(const Workspace &) = delete;
  ~Workspace();

  /// Writes a file, and returns its path.
  llvm::Expected<std::string>
  write(StringRef name, function_ref<llvm::Error(raw_ostream &)> print);

  /// Runs `command`, with `-o` and a file added, and copies that file to `os`.
  llvm::Error produce(ArrayRef<std::string> command, raw_ostream &os);

  /// Runs `command`, and returns what it prints.
  llvm::Expected<std::string> ask(ArrayRef<std::string> command);

private:
  llvm::Expected<std::string> locate(StringRef name);

  SmallString<128> folder;
  std::vector<std::string> files;
};

} // namespace mlir::fpq

#endif // FPQ_SUPPORT_TOOLS_H
