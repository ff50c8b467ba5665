//===- Types.cpp - Schemes and quantized types ----------------------------===//

#include "Support.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::capi;

static_assert(FpqBlock == int(ScaleLevel::Span::Block) &&
              FpqSuperBlock == int(ScaleLevel::Span::SuperBlock));

FpqError fpqSchemeParse(MlirContext context, MlirStringRef text,
                        MlirAttribute *result) {
  unwrap(context)->loadDialect<FPQDialect>();
  return catchDiagnostics(unwrap(context), [&] {
    FailureOr<Scheme> scheme =
        parseScheme(unwrap(text), UnknownLoc::get(unwrap(context)));
    if (succeeded(scheme))
      *result = wrap(SchemeAttr::get(unwrap(context), *scheme));
    return LogicalResult(scheme);
  });
}

FpqError fpqSchemeGet(MlirType element, intptr_t numLevels,
                      const FpqScaleLevel *levels, MlirAttribute *result) {
  auto toElement = [](MlirType type) {
    return type.ptr ? getElementOf(unwrap(type)) : std::nullopt;
  };
  std::vector<ScaleLevel> converted;
  for (const FpqScaleLevel &level : ArrayRef(levels, numLevels)) {
    std::optional<Element> type = toElement(level.type),
                           offset = toElement(level.offset);
    if (!type || (level.offset.ptr && !offset))
      return toError("a scale or an offset has a type that fpq does not store");
    converted.push_back(
        {*type, llvm::to_vector<2>(ArrayRef(level.block, level.blockRank)),
         static_cast<ScaleLevel::Span>(level.span), level.divides, offset});
  }
  std::optional<Element> known = toElement(element);
  if (!known)
    return toError("the element has a type that fpq does not store");
  llvm::Expected<Scheme> scheme = Scheme::get(*known, converted);
  MLIRContext *context = unwrap(element).getContext();
  context->loadDialect<FPQDialect>();
  if (scheme)
    *result = wrap(SchemeAttr::get(context, *scheme));
  return toError(scheme.takeError());
}

static const Scheme &unwrapScheme(MlirAttribute scheme) {
  return cast<SchemeAttr>(unwrap(scheme)).getValue();
}

void fpqSchemePrint(MlirAttribute scheme, bool spellOut,
                    MlirStringCallback callback, void *userData) {
  std::string text = spellOut ? spellOutScheme(unwrapScheme(scheme))
                              : stringifyScheme(unwrapScheme(scheme));
  callback(wrap(StringRef(text)), userData);
}

MlirType fpqSchemeGetElement(MlirAttribute scheme) {
  return wrap(getTypeOf(unwrapScheme(scheme).getElement(),
                        unwrap(scheme).getContext()));
}

int fpqSchemeGetElementBits(MlirAttribute scheme) {
  return unwrapScheme(scheme).getElement().getBitWidth();
}

bool fpqSchemeHasTensorScale(MlirAttribute scheme) {
  return unwrapScheme(scheme).hasTensorScale();
}

intptr_t fpqSchemeGetNumLevels(MlirAttribute scheme) {
  return static_cast<intptr_t>(unwrapScheme(scheme).getLevels().size());
}

FpqScaleLevel fpqSchemeGetLevel(MlirAttribute scheme, intptr_t index) {
  const ScaleLevel &level = unwrapScheme(scheme).getLevels()[index];
  MLIRContext *context = unwrap(scheme).getContext();
  return {wrap(getTypeOf(level.type, context)),
          static_cast<intptr_t>(level.block.size()),
          level.block.data(),
          static_cast<FpqSpan>(level.span),
          level.divides,
          wrap(level.offset ? getTypeOf(*level.offset, context) : Type())};
}

FpqError fpqTensorTypeGet(MlirType logical, MlirStringRef scheme,
                          MlirType *result) {
  auto tensor = dyn_cast_if_present<RankedTensorType>(unwrap(logical));
  if (!tensor)
    return toError("expected a ranked tensor type");
  Location loc = UnknownLoc::get(tensor.getContext());
  return catchDiagnostics(tensor.getContext(), [&] {
    tensor.getContext()->loadDialect<FPQDialect>();
    FailureOr<Scheme> parsed = parseScheme(unwrap(scheme), loc);
    Type type = failed(parsed) ? nullptr
                               : QuantizedTensorType::getChecked(
                                     loc, cast<ShapedType>(tensor), *parsed);
    *result = wrap(type);
    return success(type != nullptr);
  });
}

bool fpqTypeIsATensor(MlirType type) {
  return isa<QuantizedTensorType>(unwrap(type));
}

static QuantizedTensorType unwrapTensor(MlirType type) {
  return cast<QuantizedTensorType>(unwrap(type));
}

MlirType fpqTensorTypeGetLogicalType(MlirType type) {
  return wrap(unwrapTensor(type).getLogicalType());
}

MlirAttribute fpqTensorTypeGetScheme(MlirType type) {
  return wrap(unwrapTensor(type).getSchemeAttr());
}

void fpqTensorTypePrintScheme(MlirType type, MlirStringCallback callback,
                              void *userData) {
  fpqSchemePrint(fpqTensorTypeGetScheme(type), false, callback, userData);
}

void fpqTensorTypeSpellOutScheme(MlirType type, MlirStringCallback callback,
                                 void *userData) {
  fpqSchemePrint(fpqTensorTypeGetScheme(type), true, callback, userData);
}

intptr_t fpqTensorTypeGetNumParts(MlirType type) {
  return unwrapTensor(type).getPartTypes().size();
}

MlirType fpqTensorTypeGetPart(MlirType type, intptr_t index) {
  return wrap(unwrapTensor(type).getPartTypes()[index]);
}

MlirStringRef fpqTensorTypeGetPartName(MlirType type, intptr_t index) {
  QuantizedTensorType tensor = unwrapTensor(type);
  return wrap(tensor.getPartLayouts().toList(tensor.getScheme())[index].name);
}
