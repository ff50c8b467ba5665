//===- Npy.h - NumPy's files ------------------------------------*- C++ -*-===//

#ifndef FPQ_SUPPORT_NPY_H
#define FPQ_SUPPORT_NPY_H

#include "fpq/Support/Array.h"

namespace mlir::fpq {

/// Reads a NumPy file, in any order, byte order and header version, as the
/// argument `expected`. Floats are rounded to its type, and integers must fit.
llvm::Expected<Array> readNpy(StringRef path, RankedTensorType expected);

/// Writes `array` as a NumPy file, and bf16 as f32.
void writeNpy(const Array &array, raw_ostream &os);

} // namespace mlir::fpq

#endif // FPQ_SUPPORT_NPY_H
