//===- LowRank.h - Takes a matrix's main directions out ---------*- C++ -*-===//

#ifndef FPQ_FORMAT_LOWRANK_H
#define FPQ_FORMAT_LOWRANK_H

#include "llvm/ADT/ArrayRef.h"

#include <vector>

namespace mlir::fpq {

/// The factors of `up * down`: [N, rank] and [rank, K], with values of bf16.
struct LowRank {
  std::vector<float> up, down;
};

/// Subtracts nearly the best approximation of that rank from the row-major
/// `matrix`, whose rows have `length` elements, and returns its factors.
LowRank extractLowRank(llvm::MutableArrayRef<float> matrix, int64_t length,
                       int64_t rank);

} // namespace mlir::fpq

#endif // FPQ_FORMAT_LOWRANK_H
