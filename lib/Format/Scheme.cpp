//===- Scheme.cpp - How a tensor's values are stored ----------------------===//

#include "fpq/Format/Scheme.h"

#include "Codebooks.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"

#include <numeric>

using namespace llvm;
using namespace mlir::fpq;
using Span = ScaleLevel::Span;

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
                       std::vector<ScaleLevel> levels = {}) {
  return {name,
          cantFail(Scheme::get(Element::get(element), std::move(levels)))};
}

static ScaleLevel level(StringRef type, ArrayRef<int64_t> block,
                        Span span = Span::Block) {
  return {Element::get(type), to_vector<2>(block), span};
}

static ScaleLevel withOffsets(ScaleLevel scales) {
  scales.offset = scales.type;
  return scales;
}

static ArrayRef<NamedScheme> getNamedSchemes() {
  constexpr int64_t kAll = Scheme::kWholeDim;
  static const ScaleLevel global = level("f32", {}, Span::Tensor);
  static const ScaleLevel superBlock = level("f16", {256}, Span::SuperBlock);
  static const NamedScheme schemes[] = {
      row("mxfp4", "e2m1", {level("e8m0", {32})}),
      row("mxfp6_e2m3", "e2m3", {level("e8m0", {32})}),
      row("mxfp6_e3m2", "e3m2", {level("e8m0", {32})}),
      row("mxfp8_e4m3", "e4m3", {level("e8m0", {32})}),
      row("mxfp8_e5m2", "e5m2", {level("e8m0", {32})}),
      row("mxint8", "i8", {level("e8m0", {32})}),
      row("nvfp4", "e2m1", {level("e4m3", {16}), global}),
      row("nvfp4_2d", "e2m1", {level("e4m3", {16, 16}), global}),
      row("nf4", "nf4", {level("f32", {64})}),
      row("nf4_dq", "nf4",
          {level("f32", {64}), level("f32", {256}, Span::Nested)}),
      row("af4", "af4", {level("f32", {64})}),
      row("fp8_tensor", "e4m3", {level("f32", {kAll, kAll})}),
      row("fp8_row", "e4m3", {level("f32", {kAll})}),
      row("fp8_group", "e4m3", {level("f32", {128})}),
      row("fp8_block", "e4m3", {level("f32", {128, 128})}),
      row("fp8_e5m2", "e5m2", {level("f32", {kAll, kAll})}),
      row("int4", "i4", {level("f16", {32})}),
      // An f16 scale would lose small activations.
      row("int8", "i8", {level("f32", {32})}),
      row("int8_row", "i8", {level("f32", {kAll})}),
      row("q4_k", "ui4",
          {withOffsets(level("ui6", {32})), withOffsets(superBlock)}),
      row("q5_k", "ui5",
          {withOffsets(level("ui6", {32})), withOffsets(superBlock)}),
      row("q6_k", "i6", {level("i8", {16}), superBlock}),
      row("iq4_nl", "iq4_nl", {level("f16", {32})}),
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
// Which levels go together
//===----------------------------------------------------------------------===//

static Error verifyBlockSize(int64_t size) {
  if (size >= 1 && size <= Scheme::kMaxBlockSize)
    return Error::success();
  return createStringError("expected a block size of 1 to " +
                           Twine(Scheme::kMaxBlockSize) + ", but got " +
                           Twine(size));
}

static Error verifyElement(const Element &element, bool hasOffset) {
  if (element.getKind() == Element::Kind::PowerOfTwo)
    return createStringError("'" + element.getName() +
                             "' has no sign and no zero, so it can only be a "
                             "scale");
  if (hasOffset && !element.isUnsigned())
    return createStringError("a zero point or an offset needs an unsigned "
                             "integer element, such as ui4: any other has its "
                             "own zero");
  if (!hasOffset && element.isUnsigned())
    return createStringError(
        "'" + element.getName() +
        "' has no negative values without 'zero_point = i8' or an offset");
  return Error::success();
}

static Error verifyFirstLevel(const Element &element, const ScaleLevel &first) {
  if (first.span != Span::Block || first.divides)
    return createStringError(Twine(first.span == Span::Nested ? "'nested'"
                                   : first.span == Span::SuperBlock
                                       ? "'super_block'"
                                       : "a global scale") +
                             " needs block scales under it");
  if (first.block.empty() || first.block.size() > Scheme::kMaxRank)
    return createStringError("a scale needs a block shape, of rank 1 to " +
                             Twine(Scheme::kMaxRank));
  for (int64_t size : first.block) {
    if (size != Scheme::kWholeDim) {
      if (Error error = verifyBlockSize(size))
        return error;
    } else if (element.isAbnormalFloat()) {
      return createStringError(
          "af4's values depend on the block size, so that cannot be '*'");
    }
  }
  if (element.getBitWidth() > 8)
    return createStringError("'" + element.getName() +
                             "' elements take no scale: they have the range");
  if (first.offset && first.offset != Element::get("i8") &&
      first.offset != first.type)
    return createStringError(
        "a zero point must be an i8, and an offset must have the scale's type");
  return Error::success();
}

/// Accepts the levels with offsets or super-blocks. Their limits keep an
/// element times its scale exact in f32, so that a value is rounded only once.
static Error verifyFittedStack(const Element &element,
                               ArrayRef<ScaleLevel> levels) {
  constexpr int kMaxIntegerBits = 14;
  const ScaleLevel &first = levels.front(), &last = levels.back();
  if (first.block.size() != 1 || first.block[0] == Scheme::kWholeDim)
    return createStringError(
        "offsets and super-blocks need blocks of one size along a row");
  if (last.span != Span::SuperBlock)
    return levels.size() == 1 && first.type == Element::get("f16")
               ? Error::success()
               : createStringError("an offset needs one level of f16 scales, "
                                   "or a super-block");

  ScaleLevel expected = level("f16", last.block, Span::SuperBlock);
  if (levels.size() > 2 || last.block.size() != 1 ||
      first.offset == Element::get("i8") ||
      !(last == (first.offset ? withOffsets(expected) : expected)))
    return createStringError(
        "a super-block has one f16 scale, an f16 offset if its blocks have "
        "offsets, and no other level or zero point");
  if (element.getKind() == Element::Kind::Float ||
      first.type.getKind() != Element::Kind::Integer ||
      first.type.isUnsigned() != first.offset.has_value())
    return createStringError(
        "a super-block needs integer or codebook elements, and integer scales "
        "that are unsigned with offsets and signed without");
  if (element.getBitWidth() + first.type.getBitWidth() +
          (first.offset ? 1 : 0) >
      kMaxIntegerBits)
    return createStringError("an element and its scale in a super-block have "
                             "at most 14 bits together, or 13 with offsets");
  if (Error error = verifyBlockSize(last.block[0]))
    return error;
  if (last.block[0] % first.block[0] != 0 ||
      last.block[0] / first.block[0] * first.type.getBitWidth() % 8 != 0)
    return createStringError(
        "a super-block must hold whole blocks, whose scales fill whole bytes");
  return Error::success();
}

/// Accepts the stacks of levels that the codec can decode.
static Error verifyStack(const Element &element, ArrayRef<ScaleLevel> levels) {
  const ScaleLevel &first = levels.front(), &last = levels.back();
  if (last.span == Span::SuperBlock ||
      (first.offset && first.offset != Element::get("i8")))
    return verifyFittedStack(element, levels);
  bool isFloat = first.type.getKind() == Element::Kind::Float ||
                 first.type.getKind() == Element::Kind::PowerOfTwo;
  if (!isFloat || first.type.getBitWidth() < 8)
    return createStringError("a scale must be a float of 8 bits or more, or an "
                             "integer in a super-block");
  if (first.offset && (first.type.getBitWidth() == 8 || levels.size() > 1))
    return createStringError(
        "a zero point needs one level of f16, bf16 or f32 scales");
  if (levels.size() == 1)
    return Error::success();
  bool isNested = last.span == Span::Nested;
  if (levels.size() > 2 || (isNested && first.type.getBitWidth() != 32))
    return createStringError("nested scales must be f32, with no global scale");
  if (isNested && last.block.size() == 1 &&
      last == level("f32", last.block, Span::Nested))
    return verifyBlockSize(last.block[0]);
  if (!last.isGlobal() || last.type != Element::get("f32") ||
      !last.block.empty() || last.offset)
    return createStringError("a second level must be a global or nested f32");
  if (last.span == Span::Matrix && first.block.size() > 2)
    return createStringError(
        "a global scale for each matrix needs blocks that stay within one");
  return Error::success();
}

Expected<Scheme> Scheme::get(Element element, std::vector<ScaleLevel> levels) {
  if (Error error = verifyElement(element, !levels.empty() && levels[0].offset))
    return error;
  if (levels.empty())
    return getBare(std::move(element));

  // Leading ones are implied; dropping them gives each scheme one spelling.
  ScaleLevel &first = levels.front();
  while (first.block.size() > 1 && first.block.front() == 1)
    first.block.erase(first.block.begin());
  if (Error error = verifyFirstLevel(element, first))
    return error;
  if (Error error = verifyStack(element, levels))
    return error;

  if (element.isAbnormalFloat())
    element = Element::getAbnormalFloat(product_of(first.block, 1.0));
  // As in OCP MX, where MXINT8's elements lie between -2 and 2.
  if (element.getKind() == Element::Kind::Integer &&
      first.type.getKind() == Element::Kind::PowerOfTwo)
    element = element.asFixedPoint();
  // A scale of either sign can take a block's peak to the longer side.
  if (levels.back().span == Span::SuperBlock)
    element = element.withFullRange();
  return Scheme(std::move(element), std::move(levels));
}

//===----------------------------------------------------------------------===//
// Properties
//===----------------------------------------------------------------------===//

ArrayRef<int64_t> Scheme::getBlock() const {
  return levels.empty() ? ArrayRef<int64_t>() : levels[0].block;
}

int64_t Scheme::getBlockSize(int64_t dim, int64_t rank) const {
  int64_t index = dim - rank + static_cast<int64_t>(getBlock().size());
  return index < 0 ? 1 : getBlock()[index];
}

int64_t Scheme::getGranule(int64_t dim, int64_t rank) const {
  int64_t block = std::max<int64_t>(getBlockSize(dim, rank), 1);
  if (dim < rank - 1)
    return block;
  return std::lcm(std::max(block, getSuperBlockSize()),
                  8 / std::gcd(getElement().getBitWidth(), 8));
}

int64_t Scheme::getRank() const {
  return std::max<int64_t>(getBlock().size(), hasGlobalPerMatrix() ? 2 : 1);
}

bool Scheme::hasPlainScales() const {
  return !hasShifts() && levels.size() <= (hasGlobalScale() ? 2 : 1);
}

bool Scheme::hasFittedScales() const {
  return hasOffsets() || getSuperBlockSize() > 0 ||
         (element.getName() == "iq4_nl" && !getName().empty());
}

bool Scheme::hasTensorScale() const {
  return hasGlobalScale() ||
         (getScale() && levels[0] == level("f32", {kWholeDim, kWholeDim}));
}

Scheme Scheme::withoutNesting() const {
  Scheme scheme = *this;
  if (getNestedRun())
    scheme.levels.pop_back();
  return scheme;
}

Scheme Scheme::getSchemeOfNestedScales() const {
  static const Element map = cantFail(Element::getCodebook(buildDynamicMap()));
  return {map, {level("f32", getNestedRun())}};
}

hash_code mlir::fpq::hash_value(const Scheme &scheme) {
  return hash_combine(scheme.getElement(), scheme.getBlock(),
                      scheme.getLevels().size());
}
