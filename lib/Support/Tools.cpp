//===- Tools.cpp - Other programs that finish a compilation ---------------===//

#include "fpq/Support/Tools.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/Signals.h"

#include <cstdlib>

using namespace mlir;
using namespace mlir::fpq;
using llvm::createStringError;
namespace sys = llvm::sys;

std::string fpq::getOwnFolder() {
  return sys::path::parent_path(sys::fs::getMainExecutable(nullptr, nullptr))
      .str();
}

llvm::Expected<std::string> fpq::findTool(StringRef name, StringRef remedy,
                                          StringRef folder) {
  std::string own = getOwnFolder();
  for (const llvm::ErrorOr<std::string> &found :
       {sys::findProgramByName(name, {own, folder}),
        sys::findProgramByName(name)})
    if (found)
      return *found;
  return createStringError("found no " + name + "; " + remedy);
}

Workspace::~Workspace() {
  for (const std::string &path : files)
    sys::DontRemoveFileOnSignal(path);
  if (!folder.empty())
    std::ignore = sys::fs::remove_directories(folder);
}

llvm::Expected<std::string> Workspace::locate(StringRef name) {
  if (folder.empty()) {
    // LLVM's own folders are open to the group, and fail if TMPDIR has a %.
    SmallString<128> parent;
    sys::path::system_temp_directory(/*erasedOnReboot=*/true, parent);
    std::string pattern = (parent + "/fpq-XXXXXX").str();
    if (!mkdtemp(pattern.data()))
      return createStringError("cannot make a temporary folder: " +
                               llvm::errnoAsErrorCode().message());
    folder = pattern;
  }
  std::string path = (folder + "/" + name).str();
  sys::RemoveFileOnSignal(path);
  files.push_back(path);
  return path;
}

llvm::Expected<std::string>
Workspace::write(StringRef name,
                 function_ref<llvm::Error(raw_ostream &)> print) {
  llvm::Expected<std::string> path = locate(name);
  if (!path)
    return path;
  std::error_code failure;
  llvm::raw_fd_ostream file(*path, failure);
  if (failure)
    return llvm::createFileError(*path, failure);
  llvm::Error error = print(file);
  file.close();
  failure = file.error();
  file.clear_error();
  if (error)
    return error;
  if (failure)
    return llvm::createFileError(*path, failure);
  return path;
}

/// Runs a command that writes `path`, or that prints to it, and reads that.
static llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
run(ArrayRef<std::string> command, StringRef path, bool prints) {
  SmallVector<StringRef> words(command);
  if (!prints)
    words.append({"-o", path});
  std::optional<StringRef> redirects[] = {
      std::nullopt, prints ? std::optional(path) : std::nullopt, std::nullopt};
  if (sys::ExecuteAndWait(words[0], words, std::nullopt, redirects) != 0)
    return createStringError(words[0] + " failed");
  return errorOrToExpected(llvm::MemoryBuffer::getFile(path));
}

llvm::Error Workspace::produce(ArrayRef<std::string> command, raw_ostream &os) {
  llvm::Expected<std::string> path = locate("output");
  auto output = path ? run(command, *path, /*prints=*/false) : path.takeError();
  if (output)
    os << (*output)->getBuffer();
  return output.takeError();
}

llvm::Expected<std::string> Workspace::ask(ArrayRef<std::string> command) {
  llvm::Expected<std::string> path = locate("answer");
  auto answer = path ? run(command, *path, /*prints=*/true) : path.takeError();
  if (!answer)
    return answer.takeError();
  return (*answer)->getBuffer().str();
}
