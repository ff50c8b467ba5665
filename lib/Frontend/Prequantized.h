//===- Prequantized.h - Weights that are codes times scales -----*- C++ -*-===//

#ifndef FPQ_LIB_FRONTEND_PREQUANTIZED_H
#define FPQ_LIB_FRONTEND_PREQUANTIZED_H

#include "Constants/View.h"

namespace mlir::fpq {

/// Returns whether the elements of `value` are narrow integers or floats, less
/// any zero points, and times any scales.
bool isDequantization(Value value);

/// The type and the parts of an `fpq.constant`.
struct EncodedWeight {
  QuantizedTensorType type;
  ArrayAttr parts;
};

/// Stores a view of such a tensor with the values that it has. The blocks are
/// the longest runs that share their scales. The error says why no scheme fits.
llvm::Expected<EncodedWeight> importDequantization(ConstantView weight,
                                                   StringRef name);

/// The same for integer `values` of `shape`, with a zero point for each row if
/// they need one.
llvm::Expected<EncodedWeight> importIntegers(ArrayRef<float> values,
                                             ArrayRef<int64_t> shape,
                                             StringRef name,
                                             MLIRContext *context);

} // namespace mlir::fpq

#endif // FPQ_LIB_FRONTEND_PREQUANTIZED_H
