//===- Codebooks.h - Tables of values that are computed ---------*- C++ -*-===//

#ifndef FPQ_LIB_FORMAT_CODEBOOKS_H
#define FPQ_LIB_FORMAT_CODEBOOKS_H

#include <cstdint>
#include <vector>

namespace mlir::fpq {

/// Returns the 16 ascending values of AbnormalFloat (Yoshida, 2023): those of
/// least absolute error for normal samples, in blocks of `blockSize` that are
/// divided by their largest magnitude.
std::vector<float> deriveAbnormalFloat(double blockSize);

/// Returns the 256 ascending values that bitsandbytes codes nested scales with.
std::vector<float> buildDynamicMap();

} // namespace mlir::fpq

#endif // FPQ_LIB_FORMAT_CODEBOOKS_H
