//===- Syntax.cpp - The text form of types and schemes --------------------===//

#include "fpq/Dialect/FPQ.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/IR/DialectImplementation.h"

#include <charconv>

using namespace mlir;
using namespace mlir::fpq;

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

static ParseResult parseElement(AsmParser &parser,
                                std::optional<Element> &element) {
  SMLoc loc = parser.getCurrentLocation();
  Type type;
  if (parser.parseType(type))
    return failure();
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

/// Parses `key = value`.
static ParseResult parseField(AsmParser &parser, Scheme::Fields &fields,
                              SmallVectorImpl<StringRef> &seen) {
  SMLoc loc = parser.getCurrentLocation();
  StringRef key;
  if (parser.parseKeyword(&key))
    return failure();
  if (llvm::is_contained(seen, key))
    return parser.emitError(loc) << "'" << key << "' is given twice";
  seen.push_back(key);

  if (key == "block")
    return failure(parser.parseEqual() || parseBlock(parser, fields.block));
  if (key == "scale")
    return failure(parser.parseEqual() || parseElement(parser, fields.scale));
  if (key == "zero_point") {
    fields.zeroPoint = true;
    return failure(parser.parseEqual() || parser.parseKeyword("i8"));
  }
  if (key == "nested")
    return failure(parser.parseEqual() ||
                   parser.parseInteger(fields.nested.emplace()));
  if (key != "global" && key != "divisor")
    return parser.emitError(loc) << "expected 'block', 'scale', 'zero_point', "
                                    "'global', 'divisor' or 'nested', but got '"
                                 << key << "'";
  if (fields.global)
    return parser.emitError(loc,
                            "expected 'global' or 'divisor', but got both");
  if (parser.parseEqual() || parser.parseKeyword("f32"))
    return failure();
  fields.global = {key == "divisor",
                   succeeded(parser.parseOptionalKeyword("per_matrix"))};
  return success();
}

static FailureOr<Scheme> parseSchemeOrName(AsmParser &parser) {
  SMLoc loc = parser.getCurrentLocation();
  if (failed(parser.parseOptionalLess())) {
    StringRef name;
    if (parser.parseOptionalKeyword(&name))
      return parser.emitError(
          loc, "expected a scheme's name, or '<' to spell one out");
    return diagnoseAt(parser, loc, Scheme::lookup(name));
  }

  std::optional<Element> element;
  if (parseElement(parser, element) || !element)
    return failure();
  Scheme::Fields fields{*element};
  SmallVector<StringRef> seen;
  while (succeeded(parser.parseOptionalComma()))
    if (parseField(parser, fields, seen))
      return failure();
  if (parser.parseGreater())
    return failure();
  return diagnoseAt(parser, loc, Scheme::get(std::move(fields)));
}

FailureOr<Scheme> fpq::parseScheme(StringRef text, Location loc) {
  if (!text.starts_with("<"))
    return diagnose(Scheme::lookup(text), [&] { return emitError(loc); });
  std::string shape;
  for (int64_t dim = 0; dim < Scheme::kMaxRank; ++dim)
    shape += "?x";
  auto type = dyn_cast_if_present<QuantizedTensorType>(parseType(
      ("!fpq.tensor<" + shape + "f32, " + text + ">").str(), loc.getContext()));
  if (!type)
    return failure();
  return type.getScheme();
}

std::string fpq::stringifyScheme(const Scheme &scheme) {
  StringRef name = scheme.getName();
  return name.empty() ? spellOutScheme(scheme) : name.str();
}

std::string fpq::spellOutScheme(const Scheme &scheme) {
  std::string text;
  llvm::raw_string_ostream os(text);
  printElement(os << "<", scheme.getElement());
  if (const Element *scale = scheme.getScale()) {
    os << ", block = [";
    llvm::interleaveComma(scheme.getBlock(), os, [&](int64_t size) {
      os << (size == Scheme::kWholeDim ? "*" : std::to_string(size));
    });
    printElement(os << "], scale = ", *scale);
  }
  if (scheme.hasZeroPoints())
    os << ", zero_point = i8";
  if (std::optional<GlobalScale> global = scheme.getGlobalScale())
    os << (global->divides ? ", divisor = f32" : ", global = f32")
       << (global->perMatrix ? " per_matrix" : "");
  if (int64_t run = scheme.getNestedRun())
    os << ", nested = " << run;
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
  FailureOr<Scheme> scheme = parseSchemeOrName(parser);
  if (failed(scheme))
    return {};
  std::optional<PackedLayout> packing;
  if (succeeded(parser.parseOptionalComma()) &&
      parsePacking(parser, packing.emplace()))
    return {};
  if (parser.parseGreater())
    return {};
  return parser.getChecked<QuantizedTensorType>(loc, parser.getContext(),
                                                ArrayRef(shape), expressedType,
                                                *scheme, packing);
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
