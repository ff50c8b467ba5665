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

static llvm::Error bindBlob(DenseResourceElementsAttr attr,
                            const Catalog &catalog) {
  DenseResourceElementsHandle handle = attr.getRawHandle();
  const StoredArray *found = catalog.find(handle.getKey());
  if (!found)
    return createStringError("it has no tensor '" + handle.getKey() + "'");
  const StoredArray &array = *found;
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
    return report(module, std::move(error));
  auto bindAll = [&](Operation *op) -> WalkResult {
    if (auto constant = dyn_cast<ConstantOp>(op))
      if (failed(verifyStoredScheme(constant, catalog)))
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
