//===- Array.cpp - Arguments and results ----------------------------------===//

#include "fpq/Support/Array.h"

#include "fpq/Runtime/Gpu.h"
#include "fpq/Runtime/Runtime.h"

#include "mlir/Support/DebugStringHelper.h"

using namespace mlir;
using namespace mlir::fpq;
using llvm::createStringError;

int64_t Array::getElementBytes(Type type) {
  if (type.isIndex())
    return 8;
  if (type.isInteger(1))
    return 1;
  if (type.isInteger() || type.isBF16() || type.isF16() || type.isF32() ||
      type.isF64())
    if (unsigned bits = type.getIntOrFloatBitWidth();
        llvm::is_contained({8U, 16U, 32U, 64U}, bits))
      return bits / 8;
  return 0;
}

FpqElement Array::getElement(Type type) {
  if (isa<FloatType>(type))
    return type.isF16()    ? FpqF16
           : type.isBF16() ? FpqBF16
           : type.isF32()  ? FpqF32
                           : FpqF64;
  return type.isInteger(1)
             ? FpqBool
             : FpqElement(FpqI8 + llvm::Log2_64(getElementBytes(type)));
}

llvm::Expected<Array> Array::allocate(RankedTensorType type) {
  void *data = allocatePages(type.getNumElements() *
                             getElementBytes(type.getElementType()));
  if (!data)
    return createStringError("out of memory for " + debugString(type));
  return Array{type, {static_cast<char *>(data), std::free}};
}

llvm::Error fpq::callRuntime(function_ref<void()> work) {
  const char *message =
      fpqTry([](void *fn) { (*static_cast<decltype(work) *>(fn))(); }, &work);
  return message ? createStringError(Twine(message)) : llvm::Error::success();
}

std::shared_ptr<char> Array::ownOnDevice(void *memory) {
  return {static_cast<char *>(memory), fpqGpuFree};
}

static int64_t countBytes(RankedTensorType type) {
  return type.getNumElements() * Array::getElementBytes(type.getElementType());
}

llvm::Expected<Array> Array::upload() const {
  if (isOnDevice)
    return *this;
  Array copy{type, nullptr, /*isOnDevice=*/true};
  if (llvm::Error error = callRuntime([&] {
        copy.data = ownOnDevice(fpqGpuAlloc(countBytes(type)));
        fpqGpuUpload(copy.data.get(), data.get(), countBytes(type));
      }))
    return error;
  return copy;
}

llvm::Expected<Array> Array::download() const {
  llvm::Expected<Array> copy = isOnDevice ? allocate(type) : *this;
  if (copy && isOnDevice)
    if (llvm::Error error = callRuntime([&] {
          fpqGpuDownload(copy->data.get(), data.get(), countBytes(type));
        }))
      return error;
  return copy;
}
