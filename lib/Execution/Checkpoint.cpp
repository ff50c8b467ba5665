//===- Checkpoint.cpp - Weights that a module only names ------------------===//

#include "fpq/Execution/Checkpoint.h"

#include "fpq/Dialect/IR/Constants.h"
#include "fpq/Execution/Array.h"
#include "fpq/Format/JSON.h"

#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Support/DebugStringHelper.h"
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

namespace {
struct StoredArray {
  std::string file, dtype;
  std::vector<int64_t> shape;
  uint64_t offset = 0, size = 0;
};

/// The headers of a checkpoint's files.
class Catalog {
public:
  llvm::Error add(StringRef path);
  llvm::Error bind(DenseResourceElementsAttr attr) const;
  /// Returns the scheme of the tensor whose codes are `name`, if any.
  std::string getScheme(StringRef name) const { return schemes.lookup(name); }

private:
  llvm::Error addFile(StringRef path);
  llvm::Error addSchemes(StringRef metadata);

  llvm::StringMap<StoredArray> arrays;
  llvm::StringMap<std::string> schemes;
};
} // namespace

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

/// Returns whether safetensors' `dtype` names `type`. Any byte is an `i8`.
static bool isNameOf(StringRef dtype, Type type) {
  if (type.isInteger(8) && dtype.starts_with("F8"))
    return true;
  if (type.isInteger(1))
    return dtype == "BOOL";
  if (!type.isInteger())
    return dtype == StringRef(debugString(type)).upper();
  return (dtype.consume_front("I") || dtype.consume_front("U")) &&
         dtype == std::to_string(type.getIntOrFloatBitWidth());
}

llvm::Error Catalog::bind(DenseResourceElementsAttr attr) const {
  DenseResourceElementsHandle handle = attr.getRawHandle();
  auto found = arrays.find(handle.getKey());
  if (found == arrays.end())
    return createStringError("it has no tensor '" + handle.getKey() + "'");
  const StoredArray &array = found->second;
  ShapedType type = attr.getType();
  int64_t width = Array::getElementBytes(type.getElementType());
  if (!isNameOf(array.dtype, type.getElementType()) ||
      ArrayRef(array.shape) != type.getShape() ||
      static_cast<int64_t>(array.size) != type.getNumElements() * width)
    return createStringError("tensor '" + handle.getKey() + "' in " +
                             array.file + " is not a " + debugString(type));

  auto file = llvm::MemoryBuffer::getFileSlice(
      array.file, array.size, array.offset, /*IsVolatile=*/false,
      llvm::Align(width));
  if (!file)
    return llvm::createFileError(array.file, file.getError());
  ArrayRef<char> bytes((*file)->getBufferStart(), array.size);
  handle.getResource()->setBlob(UnmanagedAsmResourceBlob::allocateWithAlign(
      bytes, width, [owner = std::move(*file)](void *, size_t, size_t) mutable {
        owner.reset();
      }));
  return llvm::Error::success();
}

/// Two schemes may have parts of the same shapes.
static LogicalResult verifyStoredScheme(ConstantOp op, const Catalog &catalog) {
  StringRef name = getBlobName(op.getParts()[0]);
  std::string stored = catalog.getScheme(name);
  if (stored.empty() || areBlobsPresent(op.getParts()))
    return success();
  FailureOr<Scheme> scheme = parseScheme(stored, op.getLoc());
  if (succeeded(scheme) && *scheme != op.getType().getScheme())
    return emitError(op.getLoc())
           << "the checkpoint has '" << name << "' in "
           << stringifyScheme(*scheme) << ", but the module takes "
           << stringifyScheme(op.getType().getScheme());
  return scheme;
}

LogicalResult fpq::bindWeights(ModuleOp module, StringRef checkpoint) {
  Catalog catalog;
  if (llvm::Error error = catalog.add(checkpoint))
    return emitError(getFileLoc(module)) << toString(std::move(error));
  auto bindAll = [&](Operation *op) -> WalkResult {
    if (auto constant = dyn_cast<ConstantOp>(op))
      if (failed(verifyStoredScheme(constant, catalog)))
        return failure();
    return op->getAttrDictionary().walk(
        [&](DenseResourceElementsAttr attr) -> WalkResult {
          if (attr.getRawHandle().getBlob())
            return success();
          if (llvm::Error error = catalog.bind(attr))
            return emitError(op->getLoc())
                   << "cannot bind " << checkpoint << ": "
                   << toString(std::move(error));
          return success();
        });
  };
  return failure(module.walk(bindAll).wasInterrupted());
}
