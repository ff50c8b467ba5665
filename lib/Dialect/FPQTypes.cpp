//===- FPQTypes.cpp - Types of the fpq dialect ----------------------------===//

#include "fpq/Dialect/FPQ.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/Support/DebugStringHelper.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fpq;

static_assert(kDynamicSize == ShapedType::kDynamic);

#define GET_TYPEDEF_CLASSES
#include "fpq/Dialect/FPQTypes.cpp.inc"

void FPQDialect::registerTypes() {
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

std::optional<Element> fpq::getElementOf(Type type) {
  if (auto codebook = dyn_cast<CodebookType>(type))
    return codebook.getElement();
  return Element::lookup(debugString(type));
}

Type fpq::getTypeOf(const Element &element, MLIRContext *context) {
  if (element.getKind() == Element::Kind::Codebook)
    return CodebookType::get(context, element);
  return mlir::parseType(element.getName(), context);
}

//===----------------------------------------------------------------------===//
// QuantizedTensorType
//===----------------------------------------------------------------------===//

LogicalResult QuantizedTensorType::verify(
    function_ref<InFlightDiagnostic()> emitError, ArrayRef<int64_t> shape,
    Type expressedType,
    // NOLINTNEXTLINE(performance-unnecessary-value-param): ODS declares it.
    Scheme scheme, std::optional<PackedLayout> packing) {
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
    int64_t block = dim + 1 == shape.size() ? scheme.getRowBlockSize() : 1;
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
                     : mlir::parseType(part.floatName, getContext());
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
