//===- OutputFile.h - A file that is whole or absent ------------*- C++ -*-===//

#ifndef FPQ_EXECUTION_OUTPUTFILE_H
#define FPQ_EXECUTION_OUTPUTFILE_H

#include "llvm/Support/Error.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/raw_ostream.h"

namespace mlir::fpq {

/// An output that replaces the file at its path only on `commit`. Until then,
/// and if the process dies, the old file stays as it was.
class OutputFile {
public:
  /// "-" is standard output.
  static llvm::Expected<std::unique_ptr<OutputFile>> open(llvm::StringRef path);
  ~OutputFile();

  llvm::raw_ostream &os() { return *stream; }
  /// Reports whether all that was written has reached the disk.
  llvm::Error flush();
  llvm::Error commit();

  /// Replaces no file until all are written.
  static llvm::Error
  commitAll(llvm::ArrayRef<std::unique_ptr<OutputFile>> files);

private:
  OutputFile() = default;

  std::string path;
  /// Absent for a device or a pipe, which is written to directly.
  std::optional<llvm::sys::fs::TempFile> temporary;
  std::unique_ptr<llvm::raw_fd_ostream> stream;
};

} // namespace mlir::fpq

#endif // FPQ_EXECUTION_OUTPUTFILE_H
