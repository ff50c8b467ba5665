//===- Support.h - What the C API's parts share -----------------*- C++ -*-===//

#ifndef FPQ_LIB_CAPI_SUPPORT_H
#define FPQ_LIB_CAPI_SUPPORT_H

#include "fpq-c/FPQ.h"
#include "fpq/Dialect/FPQ.h"
#include "fpq/Support/Array.h"

#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Support.h"

namespace mlir::fpq::capi {

FpqError toError(const Twine &message);
FpqError toError(llvm::Error error);

/// Returns the error of `work`, or that it ran out of memory.
FpqError catchOutOfMemory(function_ref<FpqError()> work);

/// Returns the errors that `work` reports in `context`, if it fails.
FpqError catchDiagnostics(MLIRContext *context,
                          function_ref<LogicalResult()> work);

/// Returns a view of the caller's array. An `expected` index takes an i64, and
/// any integer a signless one.
llvm::Expected<Array> borrow(const FpqArray &array, RankedTensorType expected);

/// Returns an array for `fpqArrayFree`. Its rank must fit.
FpqArray handOver(const Array &array);

/// Fails unless the type is plain, static, and of a rank that fits.
llvm::Expected<QuantizedTensorType> unwrapStatic(MlirType wrapped);

llvm::Expected<Parts<const char *>> borrowParts(const FpqArray *parts,
                                                QuantizedTensorType type);

/// Allocates the parts of `type`, calls `fill`, and hands them over.
FpqError fillParts(QuantizedTensorType type, FpqArray *results,
                   function_ref<void(Parts<char *>)> fill);

} // namespace mlir::fpq::capi

#endif // FPQ_LIB_CAPI_SUPPORT_H
