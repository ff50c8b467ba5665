//===- OutputFile.h - A file that is whole or absent ------------*- C++ -*-===//

#ifndef FPQ_SUPPORT_OUTPUTFILE_H
#define FPQ_SUPPORT_OUTPUTFILE_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/raw_ostream.h"

namespace mlir::fpq {

/// One of a tool's `Outputs`. It is written under a temporary name, and
/// replaces the file at its path only on `commit`. Until then, and if the
/// process dies, the old file stays as it was.
class OutputFile {
public:
  ~OutputFile();

  raw_ostream &os() { return *stream; }
  /// Whether it is a device, a pipe or a file descriptor, which is written to
  /// directly.
  bool isStream() const { return destination.empty(); }

private:
  friend class Outputs;
  using Status = llvm::sys::fs::file_status;

  /// Finds where `path` leads, and writes nothing. "-" is standard output.
  static llvm::Expected<std::unique_ptr<OutputFile>> locate(StringRef path);
  OutputFile() = default;

  bool isSameAs(const OutputFile &other) const;
  /// A new file is no more readable than any of `sources`.
  llvm::Error open(ArrayRef<std::string> sources);
  std::error_code openTemporary(ArrayRef<std::string> sources);
  /// Fails if a write did, or if the old file has changed since `locate`.
  llvm::Error finish();
  llvm::Error commit();

  /// As the user spelled it, and with every link resolved.
  std::string path, destination;
  /// What `locate` found there, if anything.
  std::optional<Status> old;
  std::string temporary;
  int descriptor = -1;
  std::unique_ptr<llvm::raw_fd_ostream> stream;
};

} // namespace mlir::fpq

#endif // FPQ_SUPPORT_OUTPUTFILE_H
