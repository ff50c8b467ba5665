//===- Codec.cpp - The host codec -----------------------------------------===//

#include "Support.h"

#include "fpq/Dialect/IR/FPQ.h"
#include "fpq/Format/Codec.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::capi;

static llvm::Expected<QuantizedTensorType> unwrapStatic(MlirType wrapped) {
  auto type = dyn_cast_if_present<QuantizedTensorType>(unwrap(wrapped));
  if (!type || type.getPacking() || !type.getLogicalType().hasStaticShape() ||
      type.getRank() > FPQ_MAX_RANK)
    return llvm::createStringError(
        "expected a plain !fpq.tensor of static shape, up to rank " +
        Twine(FPQ_MAX_RANK));
  return type;
}

static RankedTensorType getValuesType(QuantizedTensorType type) {
  return type.getLogicalType().clone(Float32Type::get(type.getContext()));
}

static llvm::Error parse(FpqRecipe names, const Scheme &scheme,
                         Recipe &recipe) {
  recipe.seed = names.seed;
  if (names.rounding.length > 0)
    if (llvm::Error error =
            parseRounding(unwrap(names.rounding)).moveInto(recipe.rounding))
      return error;
  if (names.scaleRule.length == 0)
    return llvm::Error::success();
  llvm::Error error =
      parseScaleRule(unwrap(names.scaleRule)).moveInto(recipe.rule);
  return error ? std::move(error) : verifyScaleRule(recipe.rule, scheme);
}

FpqError fpqQuantize(MlirType wrapped, FpqRecipe names, const FpqArray *values,
                     FpqArray *parts) {
  llvm::Expected<QuantizedTensorType> type = unwrapStatic(wrapped);
  llvm::Expected<Array> input =
      type ? borrow(*values, getValuesType(*type)) : type.takeError();
  Recipe recipe;
  if (llvm::Error error =
          input ? parse(names, type->getScheme(), recipe) : input.takeError())
    return toError(std::move(error));

  SmallVector<Array> arrays;
  for (Type part : type->getPartTypes())
    if (llvm::Error error = Array::allocate(cast<RankedTensorType>(part))
                                .moveInto(arrays.emplace_back()))
      return toError(std::move(error));
  auto targets = llvm::map_range(
      arrays, [](const Array &array) { return array.data.get(); });
  if (llvm::Error error = callRuntime([&] {
        quantize(type->getScheme(), recipe, type->getShape(),
                 ArrayRef(static_cast<const float *>(values->data),
                          input->type.getNumElements()),
                 Parts<char *>::fromList(type->getScheme(), targets));
      }))
    return toError(std::move(error));
  llvm::transform(arrays, parts, handOver);
  return nullptr;
}

FpqError fpqDequantize(MlirType wrapped, const FpqArray *parts,
                       FpqArray *values) {
  llvm::Expected<QuantizedTensorType> type = unwrapStatic(wrapped);
  if (!type)
    return toError(type.takeError());
  SmallVector<const char *> sources;
  for (auto [index, part] : llvm::enumerate(type->getPartTypes())) {
    llvm::Expected<Array> array =
        borrow(parts[index], cast<RankedTensorType>(part));
    if (!array)
      return toError(array.takeError());
    sources.push_back(array->data.get());
  }
  llvm::Expected<Array> result = Array::allocate(getValuesType(*type));
  if (!result)
    return toError(result.takeError());
  dequantize(type->getScheme(), type->getShape(),
             Parts<const char *>::fromList(type->getScheme(), sources),
             MutableArrayRef(reinterpret_cast<float *>(result->data.get()),
                             result->type.getNumElements()));
  *values = handOver(*result);
  return nullptr;
}
