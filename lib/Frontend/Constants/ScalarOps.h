//===- ScalarOps.h - Scalar ops, run on the host ----------------*- C++ -*-===//

#ifndef FPQ_LIB_FRONTEND_CONSTANTS_SCALAROPS_H
#define FPQ_LIB_FRONTEND_CONSTANTS_SCALAROPS_H

#include "mlir/IR/Operation.h"

namespace mlir::fpq {

/// A run of numbers of one type. An integer is sign-extended, and a float is
/// held as the bits of a double.
using Numbers = std::vector<int64_t>;

/// Returns whether `Numbers` hold `type`, and how many bytes store one.
bool isNumberType(Type type);
int64_t getNumberBytes(Type type);

/// Converts between numbers and their stored bits, in place.
void decodeNumbers(Type type, MutableArrayRef<int64_t> bits);
void encodeNumbers(Type type, MutableArrayRef<int64_t> numbers);

int64_t toNumber(Type type, double value);
double fromNumber(Type type, int64_t number);

/// Returns whether `op` is one that `evaluateScalarOp` knows. It may also be on
/// tensors.
bool canEvaluateScalarOp(Operation *op);
/// Runs `op` on each of its `operands`' numbers. Fails if a result is
/// undefined.
LogicalResult evaluateScalarOp(Operation *op,
                               ArrayRef<const Numbers *> operands,
                               Numbers &results);

} // namespace mlir::fpq

#endif // FPQ_LIB_FRONTEND_CONSTANTS_SCALAROPS_H
