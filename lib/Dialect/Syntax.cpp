//===- Syntax.cpp - The text form of types and schemes --------------------===//

#include "fpq/Dialect/FPQ.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/IR/DialectImplementation.h"

#include <charconv>

using namespace mlir;
using namespace mlir::fpq;
using Span = ScaleLevel::Span;

template <typename T>
static FailureOr<T> diagnoseAt(AsmParser &parser, SMLoc loc,
                               llvm::Expected<T> expected) {
  return diagnose(std::move(expected), [&] { return parser.emitError(loc); });
}

//===----------------------------------------------------------------------===//
// Elements
//===----------------------------------------------------------------------===//

/// Prints the shortest float literal that reads back as `value`.
static void printFloat(raw_ostream &os, float value) {
  char buffer[32];
  StringRef text(buffer,
                 std::to_chars(buffer, std::end(buffer), value).ptr - buffer);
  // MLIR's literals need a point.
  size_t exponent = text.find('e');
  os << text.substr(0, exponent) << (text.contains('.') ? "" : ".0")
     << text.substr(exponent);
}

static void printCodebookValues(raw_ostream &os, const Element &element) {
  os << "<[";
  llvm::interleaveComma(element.getCodebookValues(), os,
                        [&](float value) { printFloat(os, value); });
  os << "]>";
}

Type CodebookType::parse(AsmParser &parser) {
  SMLoc loc = parser.getCurrentLocation();
  SmallVector<float> values;
  auto parseValue = [&]() -> ParseResult {
    APFloat value(0.0F);
    if (parser.parseFloat(APFloat::IEEEsingle(), value))
      return failure();
    bool losesInfo = false;
    value.convert(APFloat::IEEEsingle(), APFloat::rmNearestTiesToEven,
                  &losesInfo);
    values.push_back(value.convertToFloat());
    return success();
  };
  if (parser.parseLess() ||
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Square,
                                     parseValue) ||
      parser.parseGreater())
    return {};
  FailureOr<Element> element =
      diagnoseAt(parser, loc, Element::getCodebook(values));
  return failed(element) ? Type() : get(parser.getContext(), *element);
}

void CodebookType::print(AsmPrinter &printer) const {
  printCodebookValues(printer.getStream(), getElement());
}

static ParseResult checkElement(AsmParser &parser, SMLoc loc, Type type,
                                std::optional<Element> &element) {
  element = getElementOf(type);
  if (!element)
    return parser.emitError(loc)
           << "expected a narrow float, an integer of 2 to 8 bits or a "
              "codebook, but got "
           << type;
  return success();
}

static void printElement(raw_ostream &os, const Element &element) {
  if (element.getKind() == Element::Kind::Codebook)
    os << "!fpq.";
  os << element.getName();
  if (element.getName().empty())
    printCodebookValues(os << "codebook", element);
}

//===----------------------------------------------------------------------===//
// Schemes
//===----------------------------------------------------------------------===//

static ParseResult parseBlock(AsmParser &parser,
                              SmallVectorImpl<int64_t> &block) {
  return parser.parseCommaSeparatedList(
      AsmParser::Delimiter::Square, [&]() -> ParseResult {
        int64_t &size = block.emplace_back(Scheme::kWholeDim);
        SMLoc loc = parser.getCurrentLocation();
        if (succeeded(parser.parseOptionalStar()))
          return success();
        if (parser.parseInteger(size))
          return failure();
        if (size < 1)
          return parser.emitError(loc)
                 << "expected a positive block size or '*', but got " << size;
        return success();
      });
}

namespace {
/// The fields of a spelled-out scheme, which may come in any order.
struct SchemeFields {
  SmallVector<int64_t, 2> block;
  std::optional<Element> scale, offset;
  /// The levels above the first.
  std::vector<ScaleLevel> levels;
  SmallVector<StringRef> keys;
};
} // namespace

/// Parses `key = value`.
static ParseResult parseField(AsmParser &parser, SchemeFields &fields) {
  SMLoc loc = parser.getCurrentLocation();
  StringRef key;
  if (parser.parseKeyword(&key) || parser.parseEqual())
    return failure();
  if (llvm::is_contained(fields.keys, key))
    return parser.emitError(loc) << "'" << key << "' is given twice";
  fields.keys.push_back(key);

  if (key == "block")
    return parseBlock(parser, fields.block);
  if (key == "scale" || key == "zero_point" || key == "offset") {
    std::optional<Element> &element =
        key == "scale" ? fields.scale : fields.offset;
    if (element)
      return parser.emitError(
          loc, "expected 'zero_point' or 'offset', but got both");
    Type type;
    if (parser.parseType(type) || checkElement(parser, loc, type, element))
      return failure();
    if (key != "scale" && (key == "zero_point") != type.isSignlessInteger(8))
      return parser.emitError(
          loc, key == "offset"
                   ? "an offset must be an f16 or an unsigned integer"
                   : "a zero point must be an i8");
    return success();
  }
  if (key == "nested" || key == "super_block") {
    fields.levels.push_back(
        key == "nested"
            ? ScaleLevel{Element::get("f32"), {0}, Span::Nested}
            : ScaleLevel{Element::get("f16"), {0}, Span::SuperBlock});
    return parser.parseInteger(fields.levels.back().block[0]);
  }
  if (key != "global" && key != "divisor")
    return parser.emitError(loc)
           << "expected 'block', 'scale', 'zero_point', 'offset', 'global', "
              "'divisor', 'nested' or 'super_block', but got '"
           << key << "'";
  if (llvm::any_of(fields.levels, std::mem_fn(&ScaleLevel::isGlobal)))
    return parser.emitError(loc,
                            "expected 'global' or 'divisor', but got both");
  if (parser.parseKeyword("f32"))
    return failure();
  Span span =
      parser.parseOptionalKeyword("per_matrix") ? Span::Tensor : Span::Matrix;
  fields.levels.push_back({Element::get("f32"), {}, span, key == "divisor"});
  return success();
}

/// Parses what follows the element of a scheme that starts at `loc`.
static FailureOr<Scheme> parseFields(AsmParser &parser, SMLoc loc, Type type) {
  std::optional<Element> element;
  SchemeFields fields;
  if (checkElement(parser, loc, type, element) || !element)
    return failure();
  while (succeeded(parser.parseOptionalComma()))
    if (parseField(parser, fields))
      return failure();
  for (ScaleLevel &level : fields.levels)
    if (level.span == Span::SuperBlock && fields.offset)
      level.offset = level.type;
  if (fields.scale)
    fields.levels.insert(fields.levels.begin(),
                         {*fields.scale, fields.block, Span::Block,
                          /*divides=*/false, fields.offset});
  else if (!fields.block.empty() || fields.offset)
    return parser.emitError(loc)
           << (fields.offset ? "a zero point or an offset" : "a block shape")
           << " needs a scale type";
  return diagnoseAt(parser, loc, Scheme::get(*element, fields.levels));
}

/// Parses a scheme's name, or an element and its fields.
static SchemeAttr parseSchemeBody(AsmParser &parser) {
  SMLoc loc = parser.getCurrentLocation();
  FailureOr<Scheme> scheme;
  Type element;
  if (OptionalParseResult result = parser.parseOptionalType(element);
      result.has_value())
    scheme = failed(*result) ? FailureOr<Scheme>()
                             : parseFields(parser, loc, element);
  else if (StringRef name; succeeded(parser.parseKeyword(&name)))
    scheme = diagnoseAt(parser, loc, Scheme::lookup(name));
  return failed(scheme) ? nullptr
                        : SchemeAttr::get(parser.getContext(), *scheme);
}

Attribute SchemeAttr::parse(AsmParser &parser, Type) {
  SchemeAttr scheme = parser.parseLess() ? nullptr : parseSchemeBody(parser);
  return !scheme || parser.parseGreater() ? nullptr : scheme;
}

void SchemeAttr::print(AsmPrinter &printer) const {
  if (StringRef name = getValue().getName(); !name.empty())
    printer << "<" << name << ">";
  else
    printer << spellOutScheme(getValue());
}

/// Parses a name, `<...>` or a `#fpq.scheme`.
static SchemeAttr parseSchemeInType(AsmParser &parser) {
  SMLoc loc = parser.getCurrentLocation();
  if (StringRef name; succeeded(parser.parseOptionalKeyword(&name))) {
    FailureOr<Scheme> scheme = diagnoseAt(parser, loc, Scheme::lookup(name));
    return failed(scheme) ? nullptr
                          : SchemeAttr::get(parser.getContext(), *scheme);
  }
  SchemeAttr scheme;
  return parser.parseCustomAttributeWithFallback(scheme) ? nullptr : scheme;
}

FailureOr<Scheme> fpq::parseScheme(StringRef text, Location loc) {
  text = text.trim();
  if (!text.consume_front("#fpq.scheme") && !text.starts_with("<"))
    return diagnose(Scheme::lookup(text), [&] { return emitError(loc); });
  if (auto scheme = dyn_cast_if_present<SchemeAttr>(
          parseAttribute(("#fpq.scheme" + text).str(), loc.getContext())))
    return scheme.getValue();
  return emitError(loc) << "'" << text << "' is not a scheme";
}

std::string fpq::stringifyScheme(const Scheme &scheme) {
  StringRef name = scheme.getName();
  return name.empty() ? spellOutScheme(scheme) : name.str();
}

std::string fpq::spellOutScheme(const Scheme &scheme) {
  std::string text;
  llvm::raw_string_ostream os(text);
  printElement(os << "<", scheme.getElement());
  for (const ScaleLevel &level : scheme.getLevels()) {
    if (level.span == Span::Block) {
      os << ", block = [";
      llvm::interleaveComma(level.block, os, [&](int64_t size) {
        os << (size == Scheme::kWholeDim ? "*" : std::to_string(size));
      });
      printElement(os << "], scale = ", level.type);
      if (level.offset)
        printElement(
            os << (scheme.hasOffsets() ? ", offset = " : ", zero_point = "),
            *level.offset);
    } else if (!level.isGlobal()) {
      os << (level.span == Span::Nested ? ", nested = " : ", super_block = ")
         << level.block[0];
    } else {
      printElement(os << (level.divides ? ", divisor = " : ", global = "),
                   level.type);
      os << (level.span == Span::Matrix ? " per_matrix" : "");
    }
  }
  os << ">";
  return text;
}

//===----------------------------------------------------------------------===//
// Tensors
//===----------------------------------------------------------------------===//

static ParseResult parsePacking(AsmParser &parser, PackedLayout &layout) {
  auto parseSize = [&](StringRef key, int64_t &size) {
    return parser.parseKeyword(key) || parser.parseEqual() ||
           parser.parseInteger(size);
  };
  if (parser.parseKeyword("packed") || parser.parseLess())
    return failure();
  StringRef order;
  ArrayRef<StringRef> others = ArrayRef(PackedLayout::kOrderNames).drop_front();
  if (succeeded(parser.parseOptionalKeyword(&order, others))) {
    layout.order = static_cast<PackedLayout::Order>(llvm::find(others, order) -
                                                    PackedLayout::kOrderNames);
    if (parser.parseComma())
      return failure();
  }
  return failure(parseSize("columns", layout.columns) || parser.parseComma() ||
                 parseSize("word", layout.wordBits) || parser.parseComma() ||
                 parseSize("step", layout.step) || parser.parseGreater());
}

Type QuantizedTensorType::parse(AsmParser &parser) {
  SMLoc loc = parser.getCurrentLocation();
  SmallVector<int64_t> shape;
  Type expressedType;
  if (parser.parseLess() || parser.parseDimensionList(shape) ||
      parser.parseType(expressedType) || parser.parseComma())
    return {};
  SchemeAttr scheme = parseSchemeInType(parser);
  if (!scheme)
    return {};
  std::optional<PackedLayout> packing;
  if (succeeded(parser.parseOptionalComma()) &&
      parsePacking(parser, packing.emplace()))
    return {};
  if (parser.parseGreater())
    return {};
  return parser.getChecked<QuantizedTensorType>(loc, parser.getContext(),
                                                ArrayRef(shape), expressedType,
                                                scheme, packing);
}

void QuantizedTensorType::print(AsmPrinter &printer) const {
  printer << "<";
  printer.printDimensionList(getShape());
  printer << "x" << getExpressedType() << ", " << stringifyScheme(getScheme());
  if (std::optional<PackedLayout> packing = getPacking()) {
    printer << ", packed<";
    if (packing->order != PackedLayout::Order::Columns)
      printer << PackedLayout::kOrderNames[static_cast<int>(packing->order)]
              << ", ";
    printer << "columns = " << packing->columns
            << ", word = " << packing->wordBits << ", step = " << packing->step
            << ">";
  }
  printer << ">";
}
