//===- Rows.h - Loops over one row of a tensor ------------------*- C++ -*-===//
//
// The host codec's time goes here. Each is a plain loop that vectorizes.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_LIB_FORMAT_ROWS_H
#define FPQ_LIB_FORMAT_ROWS_H

#include "fpq/Format/Element.h"

namespace mlir::fpq {

/// Returns the bits of the largest magnitude below `limit`. As integers, NaN
/// sorts above infinity, and infinity above all else.
uint32_t getMaxMagnitude(llvm::ArrayRef<float> values, uint32_t limit);

/// Raises each entry of `amax` to its block's largest magnitude, in that order.
void raiseToMaxMagnitudes(llvm::ArrayRef<float> row, int64_t blockLength,
                          float *amax);

/// Writes `row` in units of its blocks' `scales`, ready for `element`.
/// Meanwhile, as many values at `upcoming` are fetched into the cache.
void divideByScales(const Element &element, llvm::ArrayRef<float> row,
                    int64_t blockLength, const float *scales, float *result,
                    const float *upcoming);

/// Writes `codes` as a little-endian bit stream, or reads one code of it.
void writeCodes(llvm::ArrayRef<uint32_t> codes, int width, char *stream);
uint32_t readCode(const char *stream, int width, int64_t index);

} // namespace mlir::fpq

#endif // FPQ_LIB_FORMAT_ROWS_H
