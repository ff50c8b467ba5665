//===- Checkpoint.cpp - Weights that a module only names ------------------===//

#include "fpq/Execution/Checkpoint.h"

#include "fpq/Dialect/Constants.h"
#include "fpq/Support/Array.h"
#include "fpq/Support/Safetensors.h"

#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Support/DebugStringHelper.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace mlir;
using namespace mlir::fpq;
using llvm::createStringError;

/// Returns whether safetensors' `dtype` names `type`. Any byte is an `i8`.
static bool isNameOf(StringRef dtype, Type type) {
  if (type.isInteger(8) && dtype.starts_with("F8"))
    return true;
  if (type.isInteger(1))
    return dtype == "BOOL";
  if (!type.isInteger())
    return (dtype == "F16" && type.isF16()) ||
           (dtype == "BF16" && type.isBF16()) ||
           (dtype == "F32" && type.isF32()) || (dtype == "F64" && type.isF64());
  return (dtype.consume_front("I") || dtype.consume_front("U")) &&
         dtype == std::to_string(type.getIntOrFloatBitWidth());
}

static llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
mapTensor(const Catalog &catalog, StringRef name, ShapedType type) {
  const StoredArray *array = catalog.find(name);
  if (!array)
    return createStringError("it has no tensor '" + name + "'");
  int64_t width = Array::getElementBytes(type.getElementType());
  if (!isNameOf(array->dtype, type.getElementType()) ||
      ArrayRef(array->shape) != type.getShape() ||
      static_cast<int64_t>(array->size) != type.getNumElements() * width)
    return createStringError("tensor '" + name + "' in " + array->file +
                             " is not a " + debugString(type));
  auto file = llvm::MemoryBuffer::getFileSlice(
      array->file, array->size, array->offset, /*IsVolatile=*/false,
      llvm::Align(width));
  if (!file)
    return llvm::createFileError(array->file, file.getError());
  return std::move(*file);
}

/// In the name of a stack, this stands for each index of its first dimension.
static constexpr StringLiteral kAnyIndex = ".*.";

static std::string getMemberName(StringRef stack, int64_t index) {
  auto [before, after] = stack.rsplit(kAnyIndex);
  return (before + "." + Twine(index) + "." + after).str();
}

static bool isStack(StringRef name, const Catalog &catalog) {
  return name.contains(kAnyIndex) && !catalog.find(name);
}

/// Copies experts that the checkpoint holds apart into one array.
static llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
readStack(const Catalog &catalog, StringRef name, ShapedType type) {
  ShapedType memberType = type.clone(type.getShape().drop_front());
  std::unique_ptr<llvm::WritableMemoryBuffer> stack;
  for (int64_t index : llvm::seq(type.getDimSize(0))) {
    auto member = mapTensor(catalog, getMemberName(name, index), memberType);
    if (!member)
      return member.takeError();
    StringRef bytes = (*member)->getBuffer();
    if (!stack)
      stack = llvm::WritableMemoryBuffer::getNewUninitMemBuffer(
          bytes.size() * type.getDimSize(0));
    if (!stack)
      return createStringError("there is no memory for '" + name + "'");
    llvm::copy(bytes, stack->getBufferStart() + index * bytes.size());
  }
  return stack;
}

static llvm::Error bindBlob(DenseResourceElementsAttr attr,
                            const Catalog &catalog) {
  DenseResourceElementsHandle handle = attr.getRawHandle();
  ShapedType type = attr.getType();
  bool stacks = isStack(handle.getKey(), catalog) && type.getRank() > 0 &&
                type.getDimSize(0) > 0;
  auto buffer =
      (stacks ? readStack : mapTensor)(catalog, handle.getKey(), type);
  if (!buffer)
    return buffer.takeError();
  ArrayRef<char> bytes((*buffer)->getBufferStart(), (*buffer)->getBufferSize());
  handle.getResource()->setBlob(UnmanagedAsmResourceBlob::allocateWithAlign(
      bytes, Array::getElementBytes(type.getElementType()),
      [owner = std::move(*buffer)](void *, size_t, size_t) mutable {
        owner.reset();
      }));
  return llvm::Error::success();
}

/// Each member of a stack keeps its own global scale.
static Scheme getStackScheme(const Scheme &member) {
  std::vector<ScaleLevel> levels = member.getLevels().vec();
  if (!levels.empty() && levels.back().isGlobal())
    levels.back().span = ScaleLevel::Span::Matrix;
  return cantFail(Scheme::get(member.getElement(), levels));
}

/// Two schemes may have parts of the same shapes.
static LogicalResult verifyStoredScheme(ConstantOp op, StringRef name,
                                        bool isMember, const Catalog &catalog) {
  std::string stored = catalog.getScheme(name);
  if (stored.empty())
    return success();
  FailureOr<Scheme> scheme = parseScheme(stored, op.getLoc());
  if (failed(scheme))
    return failure();
  if ((isMember ? getStackScheme(*scheme) : *scheme) !=
      op.getType().getScheme())
    return emitError(op.getLoc())
           << "the checkpoint has '" << name << "' in "
           << stringifyScheme(*scheme) << ", but the module takes "
           << stringifyScheme(op.getType().getScheme());
  return success();
}

static LogicalResult verifyStoredSchemes(ConstantOp op,
                                         const Catalog &catalog) {
  StringRef name = getBlobName(op.getParts()[0]);
  if (areBlobsPresent(op.getParts()))
    return success();
  if (!isStack(name, catalog))
    return verifyStoredScheme(op, name, /*isMember=*/false, catalog);
  for (int64_t index = 0; catalog.find(getMemberName(name, index)); ++index)
    if (failed(verifyStoredScheme(op, getMemberName(name, index),
                                  /*isMember=*/true, catalog)))
      return failure();
  return success();
}

LogicalResult fpq::bindWeights(ModuleOp module, StringRef checkpoint) {
  Catalog catalog;
  if (llvm::Error error = catalog.add(checkpoint))
    return report(module, std::move(error));
  auto bindAll = [&](Operation *op) -> WalkResult {
    if (auto constant = dyn_cast<ConstantOp>(op))
      if (failed(verifyStoredSchemes(constant, catalog)))
        return failure();
    return op->getAttrDictionary().walk(
        [&](DenseResourceElementsAttr attr) -> WalkResult {
          if (attr.getRawHandle().getBlob())
            return success();
          if (llvm::Error error = bindBlob(attr, catalog))
            return emitError(op->getLoc())
                   << "cannot bind " << checkpoint << ": "
                   << toString(std::move(error));
          return success();
        });
  };
  return failure(module.walk(bindAll).wasInterrupted());
}
