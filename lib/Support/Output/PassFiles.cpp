//===- PassFiles.cpp - The files that passes read and write ---------------===//

#include "Permissions.h"
#include "fpq/Support/Outputs.h"

#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Regex.h"

using namespace mlir;
using namespace mlir::fpq;
namespace fs = llvm::sys::fs;

/// Returns each value of the option `key` in a textual pipeline, which is the
/// only form in which a pass shows its options.
static SmallVector<std::string> findOption(StringRef pipeline, StringRef key) {
  // A value ends where the next option starts, or where the pass ends.
  llvm::Regex option(("[{ ]" + key + "=").str()), end(" [a-z-]+=|[}][,)]");
  SmallVector<std::string> values;
  SmallVector<StringRef, 1> found;
  while (option.match(pipeline, &found)) {
    pipeline = pipeline.drop_front(found[0].end() - pipeline.begin());
    StringRef value = pipeline;
    if (end.match(pipeline, &found))
      value = pipeline.take_front(found[0].begin() - pipeline.begin());
    while (value.starts_with("{") && value.ends_with("}"))
      value = value.drop_front().drop_back();
    values.push_back(value.str());
  }
  return values;
}

/// A transform library is a script, or a folder of them.
static void listScripts(StringRef library, SmallVector<std::string> &paths) {
  paths.push_back(library.trim("{}").str());
  std::error_code error;
  for (fs::directory_iterator entry(paths.back(), error), end;
       entry != end && !error; entry.increment(error))
    if (StringRef(entry->path()).ends_with(".mlir"))
      paths.push_back(entry->path());
}

llvm::Error Outputs::addFilesOf(const OpPassManager &pipeline) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  pipeline.printAsTextualPipeline(stream);

  SmallVector<std::string> paths = findOption(text, "recipe");
  for (const std::string &list : findOption(text, "transform-library-paths"))
    for (StringRef library : llvm::split(list, ','))
      listScripts(library, paths);
  if (llvm::Error error = addInputs(paths))
    return error;
  // This is the option of upstream's snapshot-op-locations.
  for (const std::string &path : findOption(text, "filename")) {
    if (llvm::Error error = reserve(path))
      return error;
    // With no name, the snapshot goes to the temporary folder.
    if (path.empty()) {
      SmallString<128> snapshot;
      llvm::sys::path::system_temp_directory(/*erasedOnReboot=*/true, snapshot);
      llvm::sys::path::append(snapshot, "snapshot");
      limitUmask(snapshot, inputPaths);
    }
  }
  return llvm::Error::success();
}

/// Returns the files under `root` that MLIR may print IR to. It names them as
/// in builtin_module_NAME/func_func_main/0_1_cse.mlir.
static SmallVector<std::string> listPrintedFiles(StringRef root) {
  llvm::Regex printed("^[0-9]+_.*[.]mlir$");
  SmallVector<std::string> files;
  // Links may lead in a circle.
  llvm::DenseSet<fs::UniqueID> visited;
  SmallVector<std::string> pending = {root.str()};
  while (!pending.empty()) {
    std::string folder = pending.pop_back_val();
    fs::UniqueID id;
    if (fs::getUniqueID(folder, id) || !visited.insert(id).second)
      continue;
    std::error_code error;
    for (fs::directory_iterator entry(folder, error), end;
         entry != end && !error; entry.increment(error)) {
      StringRef name = llvm::sys::path::filename(entry->path());
      if (name.contains('_') && fs::is_directory(entry->path()))
        pending.push_back(entry->path());
      else if (printed.match(name))
        files.push_back(entry->path());
    }
  }
  return files;
}

llvm::Error Outputs::reservePrintTree(StringRef root) {
  if (root.empty())
    return llvm::Error::success();
  for (const std::string &path : listPrintedFiles(root)) {
    std::unique_ptr<OutputFile> file;
    if (llvm::Error error = OutputFile::locate(path).moveInto(file))
      return error;
    if (llvm::Error error = verifyNotInput(*file))
      return error;
  }
  limitUmask((root + "/module").str(), inputPaths);
  return llvm::Error::success();
}
