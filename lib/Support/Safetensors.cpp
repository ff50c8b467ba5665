//===- Safetensors.cpp - The headers of a checkpoint's files --------------===//

#include "fpq/Support/Safetensors.h"

#include "fpq/Support/JSON.h"

#include "llvm/Support/Endian.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace mlir;
using namespace mlir::fpq;
using llvm::createStringError;
namespace json = llvm::json;

/// As in the safetensors library.
static constexpr uint64_t kMaxHeaderBytes = 100'000'000;
static constexpr int64_t kCheckpointVersion = 1;

/// Reads the header's JSON, and sets where the data starts.
static llvm::Expected<json::Object>
readHeader(StringRef path, uint64_t fileSize, uint64_t &start) {
  auto read = [&](uint64_t size, uint64_t offset) {
    return errorOrToExpected(
        llvm::MemoryBuffer::getFileSlice(path, size, offset));
  };
  auto prefix = read(8, 0);
  if (!prefix)
    return prefix.takeError();
  uint64_t size = llvm::support::endian::read64le((*prefix)->getBufferStart());
  if (fileSize < 8 || size > fileSize - 8)
    return createStringError("is truncated, or is no safetensors file");
  if (size > kMaxHeaderBytes)
    return createStringError("has a header past the limit of " +
                             Twine(kMaxHeaderBytes) + " bytes");
  auto text = read(size, 8);
  auto header = text ? parseJSON((*text)->getBuffer()) : text.takeError();
  if (!header)
    return header.takeError();
  if (!header->getAsObject())
    return createStringError("is no safetensors file");
  start = size + 8;
  return std::move(*header->getAsObject());
}

llvm::Error Catalog::addSchemes(StringRef metadata) {
  llvm::Expected<json::Value> value = parseJSON(metadata);
  if (!value)
    return value.takeError();
  const json::Object *root = value->getAsObject();
  if (!root || root->getInteger("version") != kCheckpointVersion ||
      !root->getObject("tensors"))
    return createStringError("is not in version " + Twine(kCheckpointVersion) +
                             " of fpq's layout");
  for (const auto &[name, fields] : *root->getObject("tensors"))
    if (const json::Object *object = fields.getAsObject())
      schemes[name.str() + ".data"] = object->getString("scheme").value_or("");
  return llvm::Error::success();
}

llvm::Error Catalog::addFile(StringRef path) {
  uint64_t fileSize = 0, start = 0;
  if (std::error_code error = llvm::sys::fs::file_size(path, fileSize))
    return llvm::errorCodeToError(error);
  llvm::Expected<json::Object> header = readHeader(path, fileSize, start);
  if (!header)
    return header.takeError();
  if (const json::Object *metadata = header->getObject("__metadata__"))
    if (std::optional<StringRef> own = metadata->getString("fpq"))
      if (llvm::Error error = addSchemes(*own))
        return error;
  header->erase("__metadata__");

  std::vector<std::tuple<uint64_t, uint64_t, StringRef>> ranges;

  for (const auto &[name, fields] : *header) {
    auto complain = [&, &name = name](const Twine &fault) {
      return createStringError("tensor '" + name.str() + "' " + fault);
    };
    StoredArray array;
    std::vector<uint64_t> range;
    json::Path::Root root;
    json::ObjectMapper mapper(fields, root);
    if (!mapper || !mapper.map("dtype", array.dtype) ||
        !mapper.map("shape", array.shape) ||
        !mapper.map("data_offsets", range) || range.size() != 2 ||
        range[0] > range[1])
      return complain("has a malformed header");
    if (range[1] > fileSize - start)
      return complain("is cut off: the file is truncated");
    ranges.emplace_back(range[0], range[1], name);
    array.file = path;
    array.offset = start + range[0];
    array.size = range[1] - range[0];
    if (auto [other, isNew] = arrays.try_emplace(name, array); !isNew)
      return complain("is also in " + other->second.file);
  }
  llvm::sort(ranges);
  uint64_t reached = 0;
  for (auto [begin, end, name] : ranges)
    if (begin != std::exchange(reached, end))
      return createStringError("tensor '" + name +
                               "' does not start where the one before it ends");
  return llvm::Error::success();
}

llvm::Error Catalog::add(StringRef path) {
  llvm::Expected<CheckpointFiles> files = CheckpointFiles::find(path);
  if (!files)
    return files.takeError();
  for (const std::string &file : files->shards)
    if (llvm::Error error = addFile(file))
      return llvm::createFileError(file, std::move(error));
  return llvm::Error::success();
}

const StoredArray *Catalog::find(StringRef name) const {
  auto found = arrays.find(name);
  return found == arrays.end() ? nullptr : &found->second;
}
