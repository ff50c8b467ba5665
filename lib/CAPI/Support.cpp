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

FpqError capi::catchOutOfMemory(function_ref<FpqError()> work) {
  try {
    return work();
  } catch (const std::bad_alloc &) {
    return toError("out of memory");
  }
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
  return catchOutOfMemory([&] {
    return succeeded(work()) ? nullptr : toError(llvm::join(lines, "\n"));
  });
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

llvm::Expected<QuantizedTensorType> capi::unwrapStatic(MlirType wrapped) {
  auto type = dyn_cast_if_present<QuantizedTensorType>(unwrap(wrapped));
  if (!type || type.getPacking() || !type.getLogicalType().hasStaticShape() ||
      type.getRank() > FPQ_MAX_RANK)
    return llvm::createStringError(
        "expected a plain !fpq.tensor of static shape, up to rank " +
        Twine(FPQ_MAX_RANK));
  return type;
}

llvm::Expected<Parts<const char *>>
capi::borrowParts(const FpqArray *parts, QuantizedTensorType type) {
  SmallVector<const char *> sources;
  for (auto [index, part] : llvm::enumerate(type.getPartTypes())) {
    llvm::Expected<Array> array =
        borrow(parts[index], cast<RankedTensorType>(part));
    if (!array)
      return array.takeError();
    sources.push_back(array->data.get());
  }
  return Parts<const char *>::fromList(type.getScheme(), sources);
}

FpqError capi::fillParts(QuantizedTensorType type, FpqArray *results,
                         function_ref<void(Parts<char *>)> fill) {
  SmallVector<Array> arrays;
  for (Type part : type.getPartTypes())
    if (llvm::Error error = Array::allocate(cast<RankedTensorType>(part))
                                .moveInto(arrays.emplace_back()))
      return toError(std::move(error));
  auto targets = Parts<char *>::fromList(
      type.getScheme(), llvm::map_range(arrays, [](const Array &array) {
        return array.data.get();
      }));
  return catchOutOfMemory([&] {
    fill(targets);
    llvm::transform(arrays, results, handOver);
    return nullptr;
  });
}

void fpqArrayFree(FpqArray *array) { fpqRelease(array); }
