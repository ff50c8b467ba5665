//===- Outputs.h - The one way in which a tool writes files -----*- C++ -*-===//
//
// A tool names what it reads, opens what it writes, and commits at the end:
//
//   Outputs outputs;
//   outputs.addInputs({"x.npy"});
//   outputs.open("y.npy", {"a NumPy array", ".npy"})->os() << ...;
//   outputs.commit();
//
// Files are compared by device and inode, so no link or spelling hides that two
// are one. docs/files.md states the rules, which python/fpq/_output shares.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_SUPPORT_OUTPUTS_H
#define FPQ_SUPPORT_OUTPUTS_H

#include "fpq/Support/OutputFile.h"

namespace mlir {
class OpPassManager;
} // namespace mlir

namespace mlir::fpq {

/// What an output holds.
struct FileFormat {
  /// For errors, as in "it would hold LLVM IR".
  StringRef description;
  /// The extensions that suit it, the usual one first, with spaces between.
  StringRef extensions;
};

/// The files that one run of a tool writes.
class Outputs {
public:
  /// No output may be one of these files, and a new one is no more readable
  /// than those added before it. "-" is standard input.
  llvm::Error addInputs(ArrayRef<std::string> paths);
  /// Adds the files of a checkpoint, unless its path is empty.
  llvm::Error addCheckpoint(StringRef path);
  /// Adds the files that the options of `pipeline`'s passes name.
  llvm::Error addFilesOf(const OpPassManager &pipeline);

  /// Refuses an input, another output, and a name that promises another format.
  /// "-" is standard output.
  llvm::Expected<OutputFile &> open(StringRef path, const FileFormat &format);
  /// Refuses an input or another output as a file that MLIR writes on its own,
  /// such as a reproducer. An empty path is no file. This narrows the
  /// process's umask to keep the file as private as the inputs, so it comes
  /// after `open`.
  llvm::Error reserve(StringRef path);
  /// Likewise for the folder of --mlir-print-ir-tree-dir.
  llvm::Error reservePrintTree(StringRef root);

  /// Replaces no file until all are written.
  llvm::Error commit();

private:
  llvm::Expected<OutputFile &> add(StringRef path);
  llvm::Error verifyNotInput(const OutputFile &file) const;

  SmallVector<std::string> inputPaths;
  SmallVector<llvm::sys::fs::file_status, 0> inputs;
  SmallVector<std::unique_ptr<OutputFile>> files;
};

} // namespace mlir::fpq

#endif // FPQ_SUPPORT_OUTPUTS_H
