//===- Scheme.cpp - How a tensor's values are stored ----------------------===//

#include "fpq/Format/Scheme.h"

#include "Codebooks.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"

#include <numeric>

using namespace llvm;
using namespace mlir::fpq;

//===----------------------------------------------------------------------===//
// The table
//===----------------------------------------------------------------------===//

namespace {
struct NamedScheme {
  StringRef name;
  Scheme scheme;
};
} // namespace

static NamedScheme row(StringRef name, StringRef element,
                       ArrayRef<int64_t> block = {}, StringRef scale = "",
                       std::optional<GlobalScale> global = std::nullopt,
                       std::optional<int64_t> nested = std::nullopt) {
  return {name,
          cantFail(Scheme::get({Element::get(element), to_vector<2>(block),
                                Element::lookup(scale), /*zeroPoint=*/false,
                                global, nested}))};
}

static ArrayRef<NamedScheme> getNamedSchemes() {
  constexpr int64_t kAll = Scheme::kWholeDim;
  static const NamedScheme schemes[] = {
      row("mxfp4", "e2m1", {32}, "e8m0"),
      row("mxfp6_e2m3", "e2m3", {32}, "e8m0"),
      row("mxfp6_e3m2", "e3m2", {32}, "e8m0"),
      row("mxfp8_e4m3", "e4m3", {32}, "e8m0"),
      row("mxfp8_e5m2", "e5m2", {32}, "e8m0"),
      row("mxint8", "i8", {32}, "e8m0"),
      row("nvfp4", "e2m1", {16}, "e4m3", GlobalScale()),
      row("nvfp4_2d", "e2m1", {16, 16}, "e4m3", GlobalScale()),
      row("nf4", "nf4", {64}, "f32"),
      row("nf4_dq", "nf4", {64}, "f32", std::nullopt, /*nested=*/256),
      row("af4", "af4", {64}, "f32"),
      row("fp8_tensor", "e4m3", {kAll, kAll}, "f32"),
      row("fp8_row", "e4m3", {kAll}, "f32"),
      row("fp8_group", "e4m3", {128}, "f32"),
      row("fp8_block", "e4m3", {128, 128}, "f32"),
      row("fp8_e5m2", "e5m2", {kAll, kAll}, "f32"),
      row("int4", "i4", {32}, "f16"),
      // An f16 scale would lose small activations.
      row("int8", "i8", {32}, "f32"),
      row("int8_row", "i8", {kAll}, "f32"),
      row("e2m1", "e2m1"),
      row("e4m3", "e4m3"),
      row("e5m2", "e5m2"),
      row("bf16", "bf16"),
      row("f16", "f16"),
  };
  return schemes;
}

std::vector<StringRef> Scheme::getNames() {
  std::vector<StringRef> names;
  for (const NamedScheme &named : getNamedSchemes())
    names.push_back(named.name);
  return names;
}

Expected<Scheme> Scheme::lookup(StringRef name) {
  for (const NamedScheme &named : getNamedSchemes())
    if (name.equals_insensitive(named.name))
      return named.scheme;
  return createStringError("unknown scheme '" + name +
                           "'; the known ones are " + join(getNames(), ", "));
}

StringRef Scheme::getName() const {
  for (const NamedScheme &named : getNamedSchemes())
    if (named.scheme == *this)
      return named.name;
  return {};
}

//===----------------------------------------------------------------------===//
// Which fields go together
//===----------------------------------------------------------------------===//

static Error verifyBlockSize(int64_t size) {
  if (size >= 1 && size <= Scheme::kMaxBlockSize)
    return Error::success();
  return createStringError("expected a block size of 1 to " +
                           Twine(Scheme::kMaxBlockSize) + ", but got " +
                           Twine(size));
}

static Error verifyElement(const Scheme::Fields &fields) {
  const Element &element = fields.element;
  if (element.getKind() == Element::Kind::PowerOfTwo)
    return createStringError("'" + element.getName() +
                             "' has no sign and no zero, so it can only be a "
                             "scale");
  if (fields.zeroPoint && !element.isUnsigned())
    return createStringError("a zero point needs an unsigned integer element, "
                             "such as ui4: any other has its own zero");
  if (!fields.zeroPoint && element.isUnsigned())
    return createStringError(
        "'" + element.getName() +
        "' has no negative values without 'zero_point = i8'");
  return Error::success();
}

static Error verifyBare(const Scheme::Fields &fields) {
  if (!fields.block.empty())
    return createStringError("a block shape needs a scale type");
  if (fields.global)
    return createStringError("a global scale needs block scales under it");
  if (fields.zeroPoint || fields.nested)
    return createStringError(
        Twine(fields.nested ? "'nested'" : "a zero point") +
        " needs block scales");
  return Error::success();
}

static Error verifyScaled(const Scheme::Fields &fields, const Element &scale) {
  if (fields.block.empty())
    return createStringError("a scale needs a block shape");
  for (int64_t size : fields.block) {
    if (size != Scheme::kWholeDim) {
      if (Error error = verifyBlockSize(size))
        return error;
    } else if (fields.element.isAbnormalFloat()) {
      return createStringError(
          "af4's values depend on the block size, so that cannot be '*'");
    }
  }
  if (fields.element.getBitWidth() > 8)
    return createStringError("'" + fields.element.getName() +
                             "' elements take no scale: they have the range");
  bool isFloat = scale.getKind() == Element::Kind::Float ||
                 scale.getKind() == Element::Kind::PowerOfTwo;
  if (!isFloat || scale.getBitWidth() < 8)
    return createStringError("a scale must be a float of 8 bits or more");
  if (fields.zeroPoint &&
      (scale.getBitWidth() == 8 || fields.global || fields.nested))
    return createStringError(
        "a zero point needs one level of f16, bf16 or f32 scales");
  if (fields.global && fields.global->perMatrix && fields.block.size() > 2)
    return createStringError(
        "a global scale for each matrix needs blocks that stay within one");
  if (fields.nested && (scale.getBitWidth() != 32 || fields.global))
    return createStringError("nested scales must be f32, with no global scale");
  return fields.nested ? verifyBlockSize(*fields.nested) : Error::success();
}

Expected<Scheme> Scheme::get(Fields fields) {
  // Leading ones are implied; dropping them gives each scheme one spelling.
  while (fields.block.size() > 1 && fields.block.front() == 1)
    fields.block.erase(fields.block.begin());
  if (Error error = verifyElement(fields))
    return error;
  if (Error error = fields.scale ? verifyScaled(fields, *fields.scale)
                                 : verifyBare(fields))
    return error;
  if (!fields.scale)
    return Scheme(std::move(fields));

  if (fields.element.isAbnormalFloat())
    fields.element = Element::getAbnormalFloat(product_of(fields.block, 1.0));
  // As in OCP MX, where MXINT8's elements lie between -2 and 2.
  if (fields.element.getKind() == Element::Kind::Integer &&
      fields.scale->getKind() == Element::Kind::PowerOfTwo)
    fields.element = fields.element.asFixedPoint();
  return Scheme(std::move(fields));
}

//===----------------------------------------------------------------------===//
// Properties
//===----------------------------------------------------------------------===//

int64_t Scheme::getBlockSize(int64_t dim, int64_t rank) const {
  int64_t index = dim - rank + static_cast<int64_t>(fields.block.size());
  return index < 0 ? 1 : fields.block[index];
}

int64_t Scheme::getGranule(int64_t dim, int64_t rank) const {
  int64_t block = std::max<int64_t>(getBlockSize(dim, rank), 1);
  if (dim < rank - 1)
    return block;
  return std::lcm(block, 8 / std::gcd(getElement().getBitWidth(), 8));
}

int64_t Scheme::getRank() const {
  return std::max<int64_t>(fields.block.size(), hasGlobalPerMatrix() ? 2 : 1);
}

Scheme Scheme::withoutNesting() const {
  Scheme scheme = *this;
  scheme.fields.nested.reset();
  return scheme;
}

Scheme Scheme::getSchemeOfNestedScales() const {
  static const Element map = cantFail(Element::getCodebook(buildDynamicMap()));
  return Scheme({map, {getNestedRun()}, fields.scale});
}

bool Scheme::operator==(const Scheme &other) const {
  auto tie = [](const Fields &f) {
    return std::tie(f.element, f.block, f.scale, f.zeroPoint, f.global,
                    f.nested);
  };
  return tie(fields) == tie(other.fields);
}

hash_code mlir::fpq::hash_value(const Scheme &scheme) {
  return hash_combine(scheme.getElement(), scheme.getBlock(),
                      scheme.hasGlobalScale());
}
