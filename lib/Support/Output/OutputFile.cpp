//===- OutputFile.cpp - A file that is whole or absent --------------------===//

#include "fpq/Support/OutputFile.h"

#include "Permissions.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Signals.h"

#include <unistd.h>

#include <csignal>
#include <filesystem>

using namespace mlir;
using namespace mlir::fpq;
namespace fs = llvm::sys::fs;

/// Follows links, even one whose file does not exist yet. Returns an empty path
/// for a file descriptor, such as /dev/stdout, whose file the shell has opened.
/// The caller has ruled a loop out.
static llvm::ErrorOr<std::string> resolveLinks(StringRef spelling) {
  std::error_code error;
  std::filesystem::path file = std::filesystem::absolute(spelling.str(), error);
  while (!error) {
    std::filesystem::path folder =
        std::filesystem::canonical(file.parent_path(), error);
    if (error)
      break;
    if (StringRef(folder.native()).starts_with("/proc/"))
      return std::string();
    file = folder / file.filename();
    if (!fs::is_symlink_file(file.native()))
      return file.native();
    file = folder / std::filesystem::read_symlink(file, error);
  }
  return error;
}

llvm::Expected<std::unique_ptr<OutputFile>> OutputFile::locate(StringRef path) {
  std::unique_ptr<OutputFile> file(new OutputFile());
  file->path = path;
  Status status;
  std::error_code error = path == "-" ? fs::status(STDOUT_FILENO, status)
                                      : fs::status(path, status);
  if (!error)
    file->old = status;
  else if (error != std::errc::no_such_file_or_directory)
    return llvm::createFileError(path, error);
  if (path == "-" || (file->old && !fs::is_regular_file(status)))
    return file;

  llvm::ErrorOr<std::string> destination = resolveLinks(path);
  if (!destination)
    return llvm::createFileError(path, destination.getError());
  file->destination = *destination;
  return file;
}

bool OutputFile::isSameAs(const OutputFile &other) const {
  if (!old || !other.old)
    return !isStream() && destination == other.destination;
  // Any number of outputs may go to /dev/null.
  return fs::equivalent(*old, *other.old) &&
         old->type() != fs::file_type::character_file;
}

std::error_code OutputFile::openTemporary(ArrayRef<std::string> sources) {
  // A rename would pass over the old file's write protection.
  if (old)
    if (std::error_code error = fs::access(destination, fs::AccessMode::Write))
      return error;

  // LLVM's TempFile would take a % in the path for a digit to choose. The name
  // is cut so that the suffix fits where the name alone just does.
  SmallString<128> name = llvm::sys::path::parent_path(destination);
  llvm::sys::path::append(
      name, llvm::sys::path::filename(destination).take_front(200) + ".tmp-" +
                llvm::utohexstr(llvm::sys::Process::GetRandomNumber()));
  if (std::error_code error =
          fs::openFileForWrite(name, descriptor, fs::CD_CreateNew, fs::OF_None,
                               old ? fs::owner_read | fs::owner_write
                                   : fs::all_read | fs::all_write))
    return error;
  temporary = name.str();
  llvm::sys::RemoveFileOnSignal(temporary);
  // Past a limit on its size, a write then fails as it does on a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  stream =
      std::make_unique<llvm::raw_fd_ostream>(descriptor, /*shouldClose=*/true);
  return old ? std::error_code()
             : limitPermissions(descriptor, destination, sources);
}

llvm::Error OutputFile::open(ArrayRef<std::string> sources) {
  std::error_code error;
  if (isStream())
    stream = std::make_unique<llvm::raw_fd_ostream>(path, error, fs::OF_Append);
  else
    error = openTemporary(sources);
  return error ? llvm::createFileError(path, error) : llvm::Error::success();
}

OutputFile::~OutputFile() {
  if (stream) {
    stream->flush();
    stream->clear_error();
  }
  if (!temporary.empty()) {
    std::ignore = fs::remove(temporary);
    llvm::sys::DontRemoveFileOnSignal(temporary);
  }
}

static bool isUnchanged(const fs::file_status &before,
                        const fs::file_status &now) {
  return fs::equivalent(before, now) && before.getSize() == now.getSize() &&
         before.getLastModificationTime() == now.getLastModificationTime();
}

llvm::Error OutputFile::finish() {
  stream->flush();
  if (!isStream()) {
    if (Status now; !fs::status(destination, now, /*follow=*/false)) {
      if (!old || !isUnchanged(*old, now))
        return llvm::createStringError(
            path + ": was made or changed during the write, and is left as it "
                   "is");
      if (std::error_code error = inheritPermissions(descriptor, destination))
        return llvm::createFileError(path, error);
    }
    stream->close();
  }
  return stream->has_error() ? llvm::createFileError(path, stream->error())
                             : llvm::Error::success();
}

llvm::Error OutputFile::commit() {
  if (isStream())
    return llvm::Error::success();
  if (std::error_code error = fs::rename(temporary, destination))
    return llvm::createFileError(path, error);
  llvm::sys::DontRemoveFileOnSignal(std::exchange(temporary, ""));
  return llvm::Error::success();
}
