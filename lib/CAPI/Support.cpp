//===- Support.cpp - Errors and arrays ------------------------------------===//

#include "Support.h"

#include "fpq/Runtime/Library.h"

#include "mlir/IR/TypeUtilities.h"
#include "mlir/Support/DebugStringHelper.h"

using namespace mlir;
using namespace mlir::fpq;
using llvm::createStringError;

struct FpqOpaqueError {
  std::string message;
};

FpqError capi::toError(const Twine &message) {
  return new FpqOpaqueError{message.str()};
}

FpqError capi::toError(llvm::Error error) {
  return error ? toError(toString(std::move(error))) : nullptr;
}

FpqError capi::catchDiagnostics(MLIRContext *context,
                                function_ref<LogicalResult()> work) {
  SmallVector<std::string> lines;
  ScopedDiagnosticHandler handler(context, [&](Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() != DiagnosticSeverity::Error)
      return failure();
    Location loc = diagnostic.getLocation();
    lines.push_back((isa<UnknownLoc>(loc) ? "" : debugString(loc) + ": ") +
                    diagnostic.str());
    return success();
  });
  return succeeded(work()) ? nullptr : toError(llvm::join(lines, "\n"));
}

const char *fpqErrorGetMessage(FpqError error) {
  return error->message.c_str();
}

void fpqErrorDestroy(FpqError error) { delete error; }

llvm::Expected<Array> capi::borrow(const FpqArray &array,
                                   RankedTensorType expected) {
  if (array.rank < 0 || array.rank > FPQ_MAX_RANK)
    return createStringError("an array has a rank of " + Twine(array.rank));
  ArrayRef<int64_t> shape(array.sizes, array.rank);
  if (array.element != Array::getElement(expected.getElementType()))
    return createStringError("expected " + debugString(expected) +
                             ", but got other elements");
  if (llvm::any_of(shape, [](int64_t size) { return size < 0; }))
    return createStringError("an array has a negative size");
  RankedTensorType type = expected.clone(shape);
  if (failed(verifyCompatibleShape(expected, type)))
    return createStringError("expected " + debugString(expected) +
                             ", but got " + debugString(type));
  if (!array.data && !llvm::is_contained(shape, 0))
    return createStringError("an array of " + debugString(type) +
                             " has null data");
  return Array{type,
               {std::shared_ptr<char>(), static_cast<char *>(array.data)}};
}

FpqArray capi::handOver(const Array &array) {
  FpqArray result{array.data.get(),
                  Array::getElement(array.type.getElementType()),
                  static_cast<int32_t>(array.type.getRank()),
                  {},
                  new ArrayOwner(array.data)};
  llvm::copy(array.type.getShape(), result.sizes);
  return result;
}

void fpqArrayFree(FpqArray *array) { fpqRelease(array); }
