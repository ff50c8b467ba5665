//===- Scheme.cpp - How a tensor is encoded -------------------------------===//

#include "fpq/Format/Scheme.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace mlir::fpq;

namespace {
struct NamedScheme {
  StringRef name;
  Scheme scheme;
};
} // namespace

static NamedScheme row(StringRef name, StringRef element,
                       ArrayRef<int64_t> block = {}, StringRef scale = "",
                       bool global = false) {
  return {name,
          cantFail(Scheme::get({Element::get(element), to_vector<2>(block),
                                Element::lookup(scale), global}))};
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
      row("nvfp4", "e2m1", {16}, "e4m3", /*global=*/true),
      row("nvfp4_2d", "e2m1", {16, 16}, "e4m3", /*global=*/true),
      row("nf4", "nf4", {64}, "f32"),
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

static Error verifyScaled(const Scheme::Fields &fields, const Element &scale) {
  if (fields.block.empty())
    return createStringError("a scale needs a block shape");
  for (int64_t size : fields.block)
    if (size < 0 || size > Scheme::kMaxBlockSize)
      return createStringError("expected a block size of 1 to " +
                               Twine(Scheme::kMaxBlockSize) + ", but got " +
                               Twine(size));
  if (fields.element.getBitWidth() > 8)
    return createStringError("'" + fields.element.getName() +
                             "' elements take no scale: they have the range");
  bool isFloat = scale.getKind() == Element::Kind::Float ||
                 scale.getKind() == Element::Kind::PowerOfTwo;
  if (!isFloat || scale.getBitWidth() < 8)
    return createStringError("a scale must be a float of 8 bits or more");
  return Error::success();
}

Expected<Scheme> Scheme::get(Fields fields) {
  if (fields.element.getKind() == Element::Kind::PowerOfTwo)
    return createStringError("'" + fields.element.getName() +
                             "' has no sign and no zero, so it can only be a "
                             "scale");
  if (!fields.scale) {
    if (!fields.block.empty())
      return createStringError("a block shape needs a scale type");
    if (fields.global)
      return createStringError("a global scale needs block scales under it");
    return Scheme(std::move(fields));
  }
  if (Error error = verifyScaled(fields, *fields.scale))
    return error;

  // Leading ones are implied; dropping them gives each scheme one spelling.
  while (fields.block.size() > 1 && fields.block.front() == 1)
    fields.block.erase(fields.block.begin());
  // As in OCP MX, where MXINT8's elements lie between -2 and 2.
  if (fields.element.getKind() == Element::Kind::Integer &&
      fields.scale->getKind() == Element::Kind::PowerOfTwo)
    fields.element = fields.element.asFixedPoint();
  return Scheme(std::move(fields));
}

Expected<Scheme> Scheme::lookup(StringRef name) {
  for (const NamedScheme &named : getNamedSchemes())
    if (name.equals_insensitive(named.name))
      return named.scheme;
  auto names = map_range(getNamedSchemes(),
                         [](const NamedScheme &named) { return named.name; });
  return createStringError("unknown scheme '" + name +
                           "'; the known ones are " + join(names, ", "));
}

StringRef Scheme::getName() const {
  for (const NamedScheme &named : getNamedSchemes())
    if (named.scheme == *this)
      return named.name;
  return {};
}

int64_t Scheme::getBlockSize(int64_t dim, int64_t rank) const {
  int64_t index = dim - rank + static_cast<int64_t>(fields.block.size());
  return index < 0 ? 1 : fields.block[index];
}

float Scheme::getGlobalRange() const {
  const Element *scale = getScale();
  bool isNarrow =
      scale->getKind() == Element::Kind::Float && scale->getBitWidth() == 8;
  return getElement().getMax() * (isNarrow ? scale->getMax() : 1);
}

bool Scheme::operator==(const Scheme &other) const {
  auto tie = [](const Fields &f) {
    return std::tie(f.element, f.block, f.scale, f.global);
  };
  return tie(fields) == tie(other.fields);
}

hash_code mlir::fpq::hash_value(const Scheme &scheme) {
  return hash_combine(scheme.getElement(), scheme.getBlock(),
                      scheme.hasGlobalScale());
}
