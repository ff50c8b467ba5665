//===- Outputs.cpp - The one way in which a tool writes files -------------===//

#include "fpq/Support/Outputs.h"

#include "Permissions.h"
#include "fpq/Support/Safetensors.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"

#include <unistd.h>

using namespace mlir;
using namespace mlir::fpq;
using llvm::createStringError;
namespace fs = llvm::sys::fs;

/// The extensions that promise a format. Any other name may hold anything.
/// python/fpq/_output/formats.py has the same list.
static constexpr StringLiteral kKnownExtensions =
    ".a .bc .bin .bz2 .c .ckpt .cpp .csv .cubin .dll .dylib .engine .exe "
    ".fatbin .ggml .gguf .gz .h .h5 .hdf5 .htm .html .jpg .json .keras .ll "
    ".mat .md .mlir .mlirbc .mlmodel .mlpackage .msgpack .npy .npz .o .onnx "
    ".parquet .pb .pdf .pickle .pkl .png .pt .pt2 .pte .pth .ptx .py .s "
    ".safetensors .so .svg .tar .tflite .tgz .toml .txt .vmfb .wasm .xml .xz "
    ".yaml .yml .zip .zst";

static llvm::Error verifyName(StringRef path, const FileFormat &format) {
  std::string extension = llvm::sys::path::extension(path).lower();
  if (!llvm::is_contained(llvm::split(kKnownExtensions, ' '), extension) ||
      llvm::is_contained(llvm::split(format.extensions, ' '), extension))
    return llvm::Error::success();
  return createStringError(path + ": the name promises a " + extension +
                           " file, but it would hold " + format.description +
                           "; end it in " + format.extensions.split(' ').first);
}

llvm::Error Outputs::verifyNotInput(const OutputFile &file) const {
  for (auto [path, input] : llvm::zip_equal(inputPaths, inputs))
    if (file.old && fs::equivalent(*file.old, input))
      return createStringError(file.path + ": would replace its own source, " +
                               (path == "-" ? "standard input" : path));
  return llvm::Error::success();
}

llvm::Error Outputs::addInputs(ArrayRef<std::string> paths) {
  for (const std::string &path : paths) {
    fs::file_status status;
    std::error_code error = path == "-" ? fs::status(STDIN_FILENO, status)
                                        : fs::status(path, status);
    // A missing input is for its reader to report, and a terminal may be both
    // read and written.
    if (error || !fs::is_regular_file(status))
      continue;
    inputPaths.push_back(path);
    inputs.push_back(status);
  }
  for (const std::unique_ptr<OutputFile> &file : files)
    if (llvm::Error error = verifyNotInput(*file))
      return error;
  return llvm::Error::success();
}

llvm::Error Outputs::addCheckpoint(StringRef path) {
  if (path.empty())
    return llvm::Error::success();
  llvm::Expected<CheckpointFiles> checkpoint = CheckpointFiles::find(path);
  if (!checkpoint)
    return checkpoint.takeError();
  if (llvm::Error error = addInputs(checkpoint->shards))
    return error;
  return addInputs(checkpoint->index);
}

llvm::Expected<OutputFile &> Outputs::add(StringRef path) {
  std::unique_ptr<OutputFile> file;
  if (llvm::Error error = OutputFile::locate(path).moveInto(file))
    return error;
  if (llvm::Error error = verifyNotInput(*file))
    return error;
  for (const std::unique_ptr<OutputFile> &other : files)
    if (file->isSameAs(*other))
      return createStringError(
          path + " would be written twice" +
          (other->path == path ? "" : ", also as " + other->path));
  return *files.emplace_back(std::move(file));
}

llvm::Expected<OutputFile &> Outputs::open(StringRef path,
                                           const FileFormat &format) {
  llvm::Expected<OutputFile &> file = add(path);
  if (!file)
    return file;
  for (StringRef name : {path, StringRef(file->destination)})
    if (llvm::Error error = verifyName(name, format))
      return error;
  if (llvm::Error error = file->open(inputPaths))
    return error;
  return file;
}

llvm::Error Outputs::reserve(StringRef path) {
  if (path.empty() || path == "-" ||
      llvm::any_of(files, [&](const std::unique_ptr<OutputFile> &file) {
        return !file->stream && file->path == path;
      }))
    return llvm::Error::success();
  llvm::Expected<OutputFile &> file = add(path);
  if (file && !file->isStream())
    limitUmask(file->destination, inputPaths);
  return file.takeError();
}

llvm::Error Outputs::commit() {
  for (auto step : {&OutputFile::finish, &OutputFile::commit})
    for (const std::unique_ptr<OutputFile> &file : files)
      if (file->stream)
        if (llvm::Error error = (*file.*step)())
          return error;
  return llvm::Error::success();
}
