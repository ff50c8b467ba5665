//===- OutputFile.cpp - A file that is whole or absent --------------------===//

#include "fpq/Execution/OutputFile.h"

#include "mlir/Support/LLVM.h"

#include <csignal>

using namespace mlir;
using namespace mlir::fpq;

llvm::Expected<std::unique_ptr<OutputFile>> OutputFile::open(StringRef path) {
  std::unique_ptr<OutputFile> file(new OutputFile());
  file->path = path;
  if (path == "-" ||
      (llvm::sys::fs::exists(path) && !llvm::sys::fs::is_regular_file(path))) {
    std::error_code error;
    file->stream = std::make_unique<llvm::raw_fd_ostream>(path, error);
    if (error)
      return llvm::createFileError(path, error);
    return file;
  }

  // Through a link, it is the linked file that is replaced.
  if (SmallString<128> target; !llvm::sys::fs::real_path(path, target))
    file->path = target.str();
  llvm::Expected<llvm::sys::fs::TempFile> temporary =
      llvm::sys::fs::TempFile::create(file->path + ".tmp-%%%%%%");
  if (!temporary)
    return llvm::createFileError(path, temporary.takeError());
  file->stream = std::make_unique<llvm::raw_fd_ostream>(temporary->FD,
                                                        /*shouldClose=*/false);
  file->temporary = std::move(*temporary);
  // Past a limit on its size, a write then fails as it does on a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  return file;
}

OutputFile::~OutputFile() {
  if (stream)
    consumeError(flush());
  if (temporary)
    consumeError(temporary->discard());
}

llvm::Error OutputFile::flush() {
  stream->flush();
  std::error_code error = stream->error();
  stream->clear_error();
  return error ? llvm::createFileError(path, error) : llvm::Error::success();
}

llvm::Error OutputFile::commit() {
  if (llvm::Error error = flush())
    return error;
  if (!temporary)
    return llvm::Error::success();
  llvm::Error error = temporary->keep(path);
  temporary.reset();
  return error ? llvm::createFileError(path, std::move(error))
               : llvm::Error::success();
}

llvm::Error OutputFile::commitAll(ArrayRef<std::unique_ptr<OutputFile>> files) {
  for (auto step : {&OutputFile::flush, &OutputFile::commit})
    for (const auto &file : files)
      if (llvm::Error error = (*file.*step)())
        return error;
  return llvm::Error::success();
}
