//===- Array.h - Arguments and results --------------------------*- C++ -*-===//

#ifndef FPQ_SUPPORT_ARRAY_H
#define FPQ_SUPPORT_ARRAY_H

#include "fpq-c/Array.h"

#include "mlir/IR/BuiltinTypes.h"
#include "llvm/Support/Error.h"

#include <memory>

namespace mlir::fpq {

/// A row-major array, in the host's memory or a GPU's. A scalar has rank 0, and
/// an `i1` takes a byte.
struct Array {
  /// Has a static shape.
  RankedTensorType type;
  std::shared_ptr<char> data;
  bool isOnDevice = false;

  static llvm::Expected<Array> allocate(RankedTensorType type);
  /// These return a copy in the other memory, or the array if it is there. A
  /// download waits for the thread's stream.
  llvm::Expected<Array> upload() const;
  llvm::Expected<Array> download() const;
  /// Returns the owner of memory from `fpqGpuAlloc`.
  static std::shared_ptr<char> ownOnDevice(void *memory);

  /// Returns the size of an element of `type`, or 0 if an array cannot hold it.
  static int64_t getElementBytes(Type type);
  /// Returns C's name for a type that an array can hold.
  static FpqElement getElement(Type type);
};

/// Calls `work`, which uses the runtime, and returns the runtime's error.
llvm::Error callRuntime(function_ref<void()> work);

} // namespace mlir::fpq

#endif // FPQ_SUPPORT_ARRAY_H
