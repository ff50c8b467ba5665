//===- Hadamard.h - The Hadamard transform on the host ----------*- C++ -*-===//

#ifndef FPQ_FORMAT_HADAMARD_H
#define FPQ_FORMAT_HADAMARD_H

#include "llvm/ADT/ArrayRef.h"

#include <cmath>

namespace mlir::fpq {

constexpr int64_t kMaxHadamardSize = int64_t{1} << 16;

/// Returns what makes the transform of `size` elements orthonormal.
inline float getHadamardFactor(int64_t size) {
  return static_cast<float>(1 / std::sqrt(static_cast<double>(size)));
}

/// Transforms each run of `size` values in place, as `fpq.hadamard` does before
/// it rounds. `signs` may be empty.
void transformHadamard(llvm::MutableArrayRef<float> values, int64_t size,
                       llvm::ArrayRef<int8_t> signs);

} // namespace mlir::fpq

#endif // FPQ_FORMAT_HADAMARD_H
