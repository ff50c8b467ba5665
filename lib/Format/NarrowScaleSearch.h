//===- NarrowScaleSearch.h - The best 8-bit scale ---------------*- C++ -*-===//
//
// The rule `mse` takes the best of all positive 8-bit scales, but few can win.
// Twice a scale that clips nothing has only a subset of its values, and a small
// scale loses by its clipping alone. Those between are estimated together in
// f32, and only a near tie is settled by the exact sums.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_LIB_FORMAT_NARROWSCALESEARCH_H
#define FPQ_LIB_FORMAT_NARROWSCALESEARCH_H

#include "ScaleReader.h"

namespace mlir::fpq {

class NarrowScaleSearch {
public:
  /// Returns whether this search serves a scheme under that global scale.
  static bool fits(const Scheme &scheme, float global);

  NarrowScaleSearch(const Scheme &scheme, const ScaleReader &reader,
                    float global);

  /// Returns the code of the scale for a block, whose largest magnitude is
  /// `amax`.
  uint32_t find(llvm::ArrayRef<float> block, float amax);

private:
  /// Returns the error as the exhaustive search sums it.
  double measureExactly(llvm::ArrayRef<float> block, float scale) const;

  const Scheme &scheme;
  /// The decoded scale of each positive code, after some room for a last batch.
  std::vector<float> scales;
  /// Buffers for `find`.
  std::vector<float> magnitudes, errors;
};

} // namespace mlir::fpq

#endif // FPQ_LIB_FORMAT_NARROWSCALESEARCH_H
