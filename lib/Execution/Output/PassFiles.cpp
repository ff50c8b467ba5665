//===- PassFiles.cpp - The files that passes read and write ---------------===//

#include "fpq/Execution/Outputs.h"

#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/StringExtras.h"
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
  for (const std::string &path : findOption(text, "filename"))
    if (llvm::Error error = reserve(path))
      return error;
  return llvm::Error::success();
}
