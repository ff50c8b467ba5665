//===- OutputFile.cpp - A file that is whole or absent --------------------===//

#include "fpq/Execution/OutputFile.h"

using namespace llvm;
using namespace mlir::fpq;

Expected<std::unique_ptr<OutputFile>> OutputFile::open(StringRef path) {
  std::unique_ptr<OutputFile> file(new OutputFile());
  file->path = path;
  if (path == "-" ||
      (sys::fs::exists(path) && !sys::fs::is_regular_file(path))) {
    std::error_code error;
    file->stream = std::make_unique<raw_fd_ostream>(path, error);
    if (error)
      return createFileError(path, error);
    return file;
  }

  // Through a link, it is the linked file that is replaced.
  if (SmallString<128> target; !sys::fs::real_path(path, target))
    file->path = target.str();
  Expected<sys::fs::TempFile> temporary =
      sys::fs::TempFile::create(file->path + ".tmp-%%%%%%");
  if (!temporary)
    return createFileError(path, temporary.takeError());
  file->stream =
      std::make_unique<raw_fd_ostream>(temporary->FD, /*shouldClose=*/false);
  file->temporary = std::move(*temporary);
  return file;
}

OutputFile::~OutputFile() {
  if (stream)
    consumeError(flush());
  if (temporary)
    consumeError(temporary->discard());
}

Error OutputFile::flush() {
  stream->flush();
  std::error_code error = stream->error();
  stream->clear_error();
  return error ? createFileError(path, error) : Error::success();
}

Error OutputFile::commit() {
  if (Error error = flush())
    return error;
  if (!temporary)
    return Error::success();
  Error error = temporary->keep(path);
  temporary.reset();
  return error ? createFileError(path, std::move(error)) : Error::success();
}

Error OutputFile::commitAll(ArrayRef<std::unique_ptr<OutputFile>> files) {
  for (auto step : {&OutputFile::flush, &OutputFile::commit})
    for (const auto &file : files)
      if (Error error = (*file.*step)())
        return error;
  return Error::success();
}
