//===- LowRank.cpp - Takes a matrix's main directions out -----------------===//

#include "fpq/Format/LowRank.h"

#include "fpq/Format/Element.h"

#include "llvm/ADT/Sequence.h"

#include <cmath>
#include <numeric>
#include <random>

using namespace llvm;
using namespace mlir::fpq;

static constexpr int kSubspaceIterations = 8;

static double dot(ArrayRef<float> a, ArrayRef<float> b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0, std::plus(),
                               std::multiplies<double>());
}

static void addMultiple(MutableArrayRef<float> sum, double factor,
                        ArrayRef<float> term) {
  for (auto [total, value] : zip_equal(sum, term))
    total += static_cast<float>(factor * value);
}

/// A row that the earlier ones span becomes zeros.
static void orthonormalize(MutableArrayRef<float> rows, size_t length) {
  for (size_t start = 0; start < rows.size(); start += length) {
    MutableArrayRef<float> row = rows.slice(start, length);
    double before = std::sqrt(dot(row, row));
    // A second pass of Gram-Schmidt removes the rounding errors of the first.
    for (size_t other = 0; other < 2 * start; other += length) {
      ArrayRef<float> unit = rows.slice(other % start, length);
      addMultiple(row, -dot(row, unit), unit);
    }
    double norm = std::sqrt(dot(row, row));
    for (float &value : row)
      value = norm > 1e-6 * before ? static_cast<float>(value / norm) : 0;
  }
}

LowRank mlir::fpq::extractLowRank(MutableArrayRef<float> matrix, int64_t length,
                                  int64_t rank) {
  auto getRow = [&](MutableArrayRef<float> rows, int64_t row) {
    return rows.slice(row * length, length);
  };
  int64_t rows = static_cast<int64_t>(matrix.size()) / length;
  LowRank factors{{}, std::vector<float>(rank * length)};
  // NOLINTNEXTLINE(bugprone-random-generator-seed): the same on every run.
  std::minstd_rand noise;
  for (float &value : factors.down)
    value = static_cast<float>(noise() % 2001) - 1000;
  for (int step = 0; step < kSubspaceIterations; ++step) {
    std::vector<float> next(factors.down.size());
    for (int64_t n : seq(rows))
      for (int64_t r : seq(rank))
        addMultiple(getRow(next, r),
                    dot(getRow(matrix, n), getRow(factors.down, r)),
                    getRow(matrix, n));
    orthonormalize(next, length);
    factors.down = std::move(next);
  }

  // The residual absorbs the factors' rounding errors.
  Element bf16 = Element::get("bf16");
  auto round = [&](double value) {
    return bf16.decode(bf16.encode(static_cast<float>(value)));
  };
  transform(factors.down, factors.down.begin(), round);
  for (int64_t n : seq(rows))
    for (int64_t r : seq(rank)) {
      factors.up.push_back(
          round(dot(getRow(matrix, n), getRow(factors.down, r))));
      addMultiple(getRow(matrix, n), -factors.up.back(),
                  getRow(factors.down, r));
    }
  return factors;
}
