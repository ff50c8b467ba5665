//===- Array.h - Arguments and results --------------------------*- C++ -*-===//

#ifndef FPQ_EXECUTION_ARRAY_H
#define FPQ_EXECUTION_ARRAY_H

#include "mlir/IR/BuiltinTypes.h"
#include "llvm/Support/Error.h"

#include <memory>

namespace mlir::fpq {

/// A row-major array in host memory. A scalar has rank 0, and an `i1` takes a
/// byte.
struct Array {
  /// Has a static shape.
  RankedTensorType type;
  std::shared_ptr<char> data;

  static llvm::Expected<Array> allocate(RankedTensorType type);

  /// Returns the size of an element of `type`, or 0 if an array cannot hold it.
  static int64_t getElementBytes(Type type);
};

/// Reads a NumPy file, in any order, byte order and header version, as the
/// argument `expected`. Floats are rounded to its type, and integers must fit.
llvm::Expected<Array> readNpy(StringRef path, RankedTensorType expected);

/// Writes `array` as a NumPy file, and bf16 as f32.
void writeNpy(const Array &array, raw_ostream &os);

} // namespace mlir::fpq

#endif // FPQ_EXECUTION_ARRAY_H
