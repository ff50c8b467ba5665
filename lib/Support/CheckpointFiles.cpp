//===- CheckpointFiles.cpp - The files that a checkpoint is in ------------===//

#include "fpq/Support/JSON.h"
#include "fpq/Support/Safetensors.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace mlir::fpq;
using llvm::createStringError;

/// Whether `name` is a file directly in `folder`, and not a hidden one.
static bool isListed(StringRef folder, StringRef name) {
  return !name.starts_with(".") && !name.contains('/') &&
         !name.contains('\0') &&
         llvm::sys::fs::is_regular_file(folder + "/" + name);
}

/// An empty object lists nothing, as if there were no index.
static llvm::Error followIndex(StringRef folder, CheckpointFiles &files) {
  llvm::Expected<llvm::json::Value> index = readJSONFile(files.index);
  if (!index)
    return index.takeError();
  const llvm::json::Object *root = index->getAsObject();
  if (root && root->empty())
    return llvm::Error::success();
  const llvm::json::Object *map =
      root ? root->getObject("weight_map") : nullptr;
  if (!map)
    return createStringError("expected an object with a 'weight_map'");
  for (const auto &[tensor, value] : *map) {
    std::optional<StringRef> shard = value.getAsString();
    if (!shard)
      return createStringError("tensor '" + tensor.str() +
                               "' has no shard's name");
    if (!isListed(folder, *shard))
      return createStringError("the shard " + *shard +
                               " is missing, with tensor '" + tensor.str() +
                               "'");
    files.shards.push_back((folder + "/" + *shard).str());
  }
  return llvm::Error::success();
}

static llvm::Error listShards(StringRef folder, CheckpointFiles &files) {
  std::error_code error;
  for (llvm::sys::fs::directory_iterator entry(folder, error), end;
       entry != end && !error; entry.increment(error))
    if (StringRef name = llvm::sys::path::filename(entry->path());
        name.ends_with(".safetensors") && isListed(folder, name))
      files.shards.push_back(entry->path());
  if (!error && files.shards.empty())
    return createStringError("has no .safetensors file");
  return llvm::errorCodeToError(error);
}

llvm::Expected<CheckpointFiles> CheckpointFiles::find(StringRef checkpoint) {
  CheckpointFiles files;
  StringRef folder = checkpoint;
  if (!llvm::sys::fs::is_directory(checkpoint)) {
    if (!checkpoint.ends_with(".json") || !llvm::sys::fs::exists(checkpoint)) {
      files.shards.emplace_back(checkpoint);
      return files;
    }
    folder = checkpoint.contains('/') ? llvm::sys::path::parent_path(checkpoint)
                                      : ".";
  }
  // As in Transformers, which may leave an old index beside it.
  if (isListed(folder, "model.safetensors")) {
    files.shards.push_back((folder + "/model.safetensors").str());
    return files;
  }
  if (isListed(folder, "model.safetensors.index.json")) {
    files.index = (folder + "/model.safetensors.index.json").str();
    if (llvm::Error error = followIndex(folder, files))
      return llvm::createFileError(files.index, std::move(error));
  }
  if (files.shards.empty())
    if (llvm::Error error = listShards(folder, files))
      return llvm::createFileError(folder, std::move(error));
  llvm::sort(files.shards);
  files.shards.erase(llvm::unique(files.shards), files.shards.end());
  return files;
}
