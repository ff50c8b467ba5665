//===- FPQTypes.cpp - Types and attributes of the fpq dialect -------------===//

#include "fpq/Dialect/FPQ.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fpq;

static_assert(kDynamicSize == ShapedType::kDynamic);

#define GET_ATTRDEF_CLASSES
#include "fpq/Dialect/FPQAttrs.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "fpq/Dialect/FPQTypes.cpp.inc"

void FPQDialect::registerTypes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "fpq/Dialect/FPQAttrs.cpp.inc"
      >();
  addTypes<
#define GET_TYPEDEF_LIST
#include "fpq/Dialect/FPQTypes.cpp.inc"
      >();
}

Type FPQDialect::parseType(DialectAsmParser &parser) const {
  SMLoc loc = parser.getCurrentLocation();
  StringRef name;
  Type type;
  if (generatedTypeParser(parser, &name, type).has_value())
    return type;
  if (llvm::is_contained(Element::getShortNames(), name))
    return getTypeOf(Element::get(name), getContext());
  parser.emitError(loc) << "unknown fpq type '" << name
                        << "'; the known ones are tensor, codebook, "
                        << llvm::join(Element::getShortNames(), ", ");
  return {};
}

void FPQDialect::printType(Type type, DialectAsmPrinter &printer) const {
  auto codebook = dyn_cast<CodebookType>(type);
  if (codebook && !codebook.getElement().getName().empty())
    printer << codebook.getElement().getName();
  else
    (void)generatedTypePrinter(type, printer);
}

/// Returns the builtin type of each float element, with the element's name.
static SmallVector<std::pair<StringRef, Type>, 12>
getFloatTypes(MLIRContext *context) {
  return {{"f4E2M1FN", Float4E2M1FNType::get(context)},
          {"f6E2M3FN", Float6E2M3FNType::get(context)},
          {"f6E3M2FN", Float6E3M2FNType::get(context)},
          {"f8E4M3FN", Float8E4M3FNType::get(context)},
          {"f8E5M2", Float8E5M2Type::get(context)},
          {"f8E4M3FNUZ", Float8E4M3FNUZType::get(context)},
          {"f8E5M2FNUZ", Float8E5M2FNUZType::get(context)},
          {"f8E8M0FNU", Float8E8M0FNUType::get(context)},
          {"f16", Float16Type::get(context)},
          {"bf16", BFloat16Type::get(context)},
          {"f32", Float32Type::get(context)}};
}

std::optional<Element> fpq::getElementOf(Type type) {
  if (auto codebook = dyn_cast<CodebookType>(type))
    return codebook.getElement();
  if (auto integer = dyn_cast<IntegerType>(type);
      integer && !integer.isSigned())
    return Element::getInteger(integer.getWidth(), integer.isUnsigned());
  for (auto [name, floatType] : getFloatTypes(type.getContext()))
    if (floatType == type)
      return Element::get(name);
  return std::nullopt;
}

Type fpq::getTypeOf(const Element &element, MLIRContext *context) {
  if (element.getKind() == Element::Kind::Codebook)
    return CodebookType::get(context, element);
  for (auto [name, floatType] : getFloatTypes(context))
    if (name == element.getName())
      return floatType;
  return IntegerType::get(context, element.getBitWidth(),
                          element.isUnsigned() ? IntegerType::Unsigned
                                               : IntegerType::Signless);
}

//===----------------------------------------------------------------------===//
// QuantizedTensorType
//===----------------------------------------------------------------------===//

LogicalResult
QuantizedTensorType::verify(function_ref<InFlightDiagnostic()> emitError,
                            ArrayRef<int64_t> shape, Type expressedType,
                            SchemeAttr schemeAttr,
                            std::optional<PackedLayout> packing) {
  const Scheme &scheme = schemeAttr.getValue();
  if (!isExpressedType(expressedType)) // C1
    return emitError() << "expected a quantized tensor to stand for f32, bf16 "
                          "or f16, but got "
                       << expressedType;

  size_t minRank = std::max<size_t>(scheme.getRank(), packing ? 2 : 1);
  if (shape.size() < minRank) // C2, C4
    return emitError() << "expected a " << (packing ? "packed " : "")
                       << stringifyScheme(scheme) << " tensor of rank "
                       << minRank << " or more, but got rank " << shape.size();

  if (shape.size() > Scheme::kMaxRank) // C2
    return emitError() << "expected a rank of at most " << Scheme::kMaxRank
                       << ", but got " << shape.size();

  // Leaves room for padding and for bit offsets in 64-bit arithmetic.
  int64_t room = Scheme::kMaxElements;
  for (auto [dim, size] : llvm::enumerate(shape)) { // C3
    if (size < 0 && ShapedType::isStatic(size))
      return emitError() << "expected no negative size, but got " << size;
    int64_t block =
        dim + 1 == shape.size()
            ? std::max(scheme.getRowBlockSize(), scheme.getSuperBlockSize())
            : 1;
    room /= std::max({size, block, int64_t{1}});
  }
  if (room == 0)
    return emitError() << "expected at most 2^48 elements";

  if (packing) // C4
    if (llvm::Error error = packing->verify(scheme))
      return emitError() << toString(std::move(error));
  return success();
}

Parts<RankedTensorType> QuantizedTensorType::getNamedPartTypes() const {
  Parts<PartLayout> layouts = getPartLayouts();
  auto getType = [&](const PartLayout &part) {
    Type entry = part.floatName.empty()
                     ? IntegerType::get(getContext(), part.bitWidth)
                     : getTypeOf(Element::get(part.floatName), getContext());
    return RankedTensorType::get(part.getShape(getShape()), entry);
  };
  return Parts<RankedTensorType>::fromList(
      getScheme(), llvm::map_to_vector(layouts.toList(getScheme()), getType));
}

SmallVector<Type> QuantizedTensorType::getPartTypes() const {
  return llvm::to_vector_of<Type>(getNamedPartTypes().toList(getScheme()));
}

SmallVector<int64_t> QuantizedTensorType::getExplicitDims() const {
  SmallVector<int64_t> dims;
  for (int64_t dim = getRank() - (getPacking() ? 2 : 1); dim < getRank(); ++dim)
    if (ShapedType::isDynamic(getShape()[dim]))
      dims.push_back(dim);
  return dims;
}

SmallVector<Type> QuantizedTensorType::getStorageTypes() const {
  SmallVector<Type> types = getPartTypes();
  types.append(getExplicitDims().size(), IndexType::get(getContext()));
  return types;
}

int64_t QuantizedTensorType::getByteSize() const {
  return getStoredBytes(getScheme(), getShape(), getPacking());
}
