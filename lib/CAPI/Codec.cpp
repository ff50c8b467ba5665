//===- Codec.cpp - The host codec -----------------------------------------===//

#include "fpq/Format/Codec.h"

#include "Support.h"
#include "fpq/Dialect/FPQ.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::capi;

static llvm::Error takeScale(const FpqArray &scale, QuantizedTensorType type,
                             QuantizeOptions &options) {
  const Scheme &scheme = type.getScheme();
  Parts<RankedTensorType> parts = type.getNamedPartTypes();
  RankedTensorType part = parts.global ? parts.global : parts.scales;
  if (!part || scheme.getNestedRun() || scheme.hasOffsets() ||
      scheme.getSuperBlockSize() ||
      (!parts.global && options.rule != ScaleRule::Floor))
    return llvm::createStringError(
        "a given scale needs a scheme with plain scales, and leaves a "
        "scale rule none to choose");
  llvm::Expected<Array> array =
      borrow(scale, scale.rank == 0 ? part.clone(ArrayRef<int64_t>()) : part);
  if (array)
    options.givenScales =
        ArrayRef(array->data.get(), array->type.getNumElements() *
                                        part.getElementTypeBitWidth() / 8);
  return array.takeError();
}

static llvm::Error parse(FpqRecipe names, QuantizedTensorType type,
                         QuantizeOptions &options) {
  options.seed = names.seed;
  options.offset = names.offset;
  if (names.rounding.length > 0)
    if (llvm::Error error =
            lookupCase<Rounding>("rounding", unwrap(names.rounding))
                .moveInto(options.rounding))
      return error;
  if (names.scaleRule.length > 0) {
    if (llvm::Error error =
            lookupCase<ScaleRule>("scale rule", unwrap(names.scaleRule))
                .moveInto(options.rule))
      return error;
    if (llvm::Error error = verifyScaleRule(options.rule, type.getScheme()))
      return error;
  }
  return names.scale ? takeScale(*names.scale, type, options)
                     : llvm::Error::success();
}

FpqError fpqQuantize(MlirType wrapped, FpqRecipe names, const FpqArray *values,
                     FpqArray *parts) {
  llvm::Expected<QuantizedTensorType> type = unwrapStatic(wrapped);
  if (!type)
    return toError(type.takeError());
  Builder builder(type->getContext());
  auto [element, kind] =
      values->element == FpqBF16
          ? std::pair(builder.getBF16Type(), Floats::Kind::BF16)
      : values->element == FpqF16
          ? std::pair(builder.getF16Type(), Floats::Kind::F16)
          : std::pair(builder.getF32Type(), Floats::Kind::F32);
  llvm::Expected<Array> input =
      borrow(*values, type->getLogicalType().clone(element));
  QuantizeOptions options;
  if (llvm::Error error =
          input ? parse(names, *type, options) : input.takeError())
    return toError(std::move(error));
  Floats floats(values->data, kind);
  return fillParts(*type, parts, [&](Parts<char *> targets) {
    quantize(type->getScheme(), options, type->getShape(), floats, targets);
  });
}

FpqError fpqDequantize(MlirType wrapped, const FpqArray *parts,
                       FpqArray *values) {
  llvm::Expected<QuantizedTensorType> type = unwrapStatic(wrapped);
  auto sources = type ? borrowParts(parts, *type) : type.takeError();
  llvm::Expected<Array> result =
      sources ? Array::allocate(type->getLogicalType().clone(
                    Float32Type::get(type->getContext())))
              : sources.takeError();
  if (!result)
    return toError(result.takeError());
  return catchOutOfMemory([&] {
    dequantize(type->getScheme(), type->getShape(), *sources,
               MutableArrayRef(reinterpret_cast<float *>(result->data.get()),
                               result->type.getNumElements()));
    *values = handOver(*result);
    return nullptr;
  });
}
