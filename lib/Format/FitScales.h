//===- FitScales.h - Fits the scales of a row -------------------*- C++ -*-===//

#ifndef FPQ_LIB_FORMAT_FITSCALES_H
#define FPQ_LIB_FORMAT_FITSCALES_H

#include "fpq/Format/Layout.h"

namespace mlir::fpq {

/// Fits the scales and the offsets of `values`, which are row `row` of a
/// tensor, and stores them in `parts`.
void fitScales(const Scheme &scheme, llvm::ArrayRef<float> values, int64_t row,
               Parts<char *> parts);

} // namespace mlir::fpq

#endif // FPQ_LIB_FORMAT_FITSCALES_H
