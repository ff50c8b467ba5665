//===- Floats.h - A view of f32, bf16 or f16 values -------------*- C++ -*-===//

#ifndef FPQ_FORMAT_FLOATS_H
#define FPQ_FORMAT_FLOATS_H

#include "llvm/ADT/ArrayRef.h"

#include <vector>

namespace mlir::fpq {

/// Lets a 16-bit tensor be read a row at a time, with no wide copy of it all.
class Floats {
public:
  enum class Kind : uint8_t { F32, BF16, F16 };

  Floats(llvm::ArrayRef<float> values) : Floats(values.data(), Kind::F32) {}
  Floats(const void *data, Kind kind) : data(data), kind(kind) {}

  /// Returns `count` values from `first` on: in place if they are f32, or else
  /// in `storage`.
  llvm::ArrayRef<float> read(int64_t first, int64_t count,
                             std::vector<float> &storage) const;

private:
  const void *data;
  Kind kind;
};

} // namespace mlir::fpq

#endif // FPQ_FORMAT_FLOATS_H
