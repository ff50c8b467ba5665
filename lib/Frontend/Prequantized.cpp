//===- Prequantized.cpp - Weights that are codes times scales -------------===//
//
// Frontends unpack codes and repeat scales in many ways, so none of that is
// matched. Only the multiplication is, and evaluating the weight with one of
// its factors set to 1 gives the other factor for each element.
//
//===----------------------------------------------------------------------===//

#include "Prequantized.h"

#include "BodyTerm.h"

#include <cmath>
#include <numeric>

using namespace mlir;
using namespace mlir::fpq;
using llvm::createStringError;

namespace {
/// The operands of one `(codes - zero point) * scale`.
struct Dequantization {
  /// Null if a later op applies the scale, to the product.
  OpOperand *units = nullptr, *scale = nullptr;
  /// Null without a zero point.
  OpOperand *codes = nullptr;
  /// The codes' type, if they are floats.
  std::optional<Element> element = {};
};

/// Each element's value in units of its scale, that scale, and its zero point.
struct Factors {
  std::vector<float> units, scales, zeroPoints;
};
} // namespace

/// Skips what moves elements or widens them.
static Value skipWidenings(Value value) {
  while (true) {
    value = skipMoves(value);
    Operation *op = value.getDefiningOp();
    if (!isa_and_present<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(op))
      return value;
    value = op->getOperand(0);
  }
}

/// Returns the size of the constant that `value` converts or broadcasts, if
/// any.
static std::optional<int64_t> countStored(Value value) {
  value = skipWidenings(value);
  if (isa_and_present<arith::SIToFPOp, arith::UIToFPOp>(value.getDefiningOp()))
    value = skipWidenings(value.getDefiningOp()->getOperand(0));
  if (!matchPattern(value, m_Constant()))
    return std::nullopt;
  auto type = dyn_cast<ShapedType>(value.getType());
  return type ? type.getNumElements() : 1;
}

static std::optional<Dequantization> matchUnits(Value value) {
  Dequantization match;
  if (!isa<FloatType>(getElementTypeOrSelf(value)))
    return std::nullopt;
  value = skipWidenings(value);
  if (Type type = getElementTypeOrSelf(value);
      type.getIntOrFloatBitWidth() <= 8) {
    match.element = getElementOf(type);
    bool isSigned =
        match.element && match.element->getKind() == Element::Kind::Float;
    return isSigned ? std::optional(match) : std::nullopt;
  }
  if (auto difference = value.getDefiningOp<arith::SubFOp>()) {
    match.codes = &difference.getLhsMutable();
    value = skipWidenings(difference.getLhs());
  }
  Operation *conversion = value.getDefiningOp();
  if (!isa_and_present<arith::SIToFPOp, arith::UIToFPOp>(conversion))
    return std::nullopt;
  // Booleans are a mask.
  if (getElementTypeOrSelf(skipWidenings(conversion->getOperand(0)))
          .isInteger(1) &&
      !match.codes)
    return std::nullopt;
  if (auto difference = skipWidenings(conversion->getOperand(0))
                            .getDefiningOp<arith::SubIOp>();
      difference && !match.codes && isa<arith::SIToFPOp>(conversion))
    match.codes = &difference.getLhsMutable();
  return match;
}

/// Finds the dequantization of each piece of `value`.
static bool findDequantizations(Value value,
                                SmallVectorImpl<Dequantization> &found,
                                DenseSet<Operation *> &visited) {
  Operation *op = skipWidenings(value).getDefiningOp();
  if (isa_and_present<tensor::ConcatOp>(op))
    return !visited.insert(op).second ||
           llvm::all_of(op->getOperands(), [&](Value piece) {
             return findDequantizations(piece, found, visited);
           });
  std::optional<Dequantization> match = matchUnits(value);
  for (unsigned side : {0, 1}) {
    if (match || !isa_and_present<arith::MulFOp>(op))
      break;
    // A float weight times a few integers is no dequantization.
    if (countStored(op->getOperand(side)).value_or(INT64_MAX) >=
        countStored(op->getOperand(1 - side)).value_or(0))
      match = matchUnits(op->getOperand(side));
    if (match) {
      match->units = &op->getOpOperand(side);
      match->scale = &op->getOpOperand(1 - side);
    }
  }
  if (!match)
    return false;
  found.push_back(*match);
  const Dequantization &first = found.front();
  return match->element == first.element && !match->scale == !first.scale &&
         !match->codes == !first.codes;
}

bool fpq::isDequantization(Value value) {
  SmallVector<Dequantization> found;
  DenseSet<Operation *> visited;
  return findDequantizations(value, found, visited);
}

/// Returns the largest size such that each aligned run of it, along the
/// dimension of `length` and `stride`, has one scale and one zero point.
static int64_t findBlockSize(const Factors &factors, int64_t length,
                             int64_t stride) {
  int64_t block = Scheme::kWholeDim;
  for (const std::vector<float> *values :
       {&factors.scales, &factors.zeroPoints})
    for (int64_t i = stride;
         i < static_cast<int64_t>(values->size()) && block != 1; ++i)
      if ((*values)[i] != (*values)[i - stride])
        block = std::gcd(block, i / stride % length);
  return block;
}

static bool holdsAll(const Element &element, ArrayRef<float> values) {
  return llvm::all_of(values, [&](float value) {
    return element.decode(element.encode(value)) == value;
  });
}

/// Returns the narrower of the 4-bit and the 8-bit integer that holds the
/// codes. It leaves zero points only if they are needed, and then makes them
/// unsigned.
static llvm::Expected<Element> chooseInteger(Factors &factors) {
  auto fit = [](auto &&values, int width, float offset) {
    return llvm::all_of(values, [&](float value) {
      return value == std::trunc(value) && value + offset >= 0 &&
             value + offset < static_cast<float>(1 << width);
    });
  };
  for (int width : {4, 8}) {
    auto half = static_cast<float>(1 << (width - 1));
    if (fit(factors.units, width, half)) {
      factors.zeroPoints.clear();
      return *Element::getInteger(width, /*isUnsigned=*/false);
    }
    factors.zeroPoints.resize(factors.units.size());
    for (float offset : {0.0F, half}) {
      if (!fit(factors.zeroPoints, width, offset) ||
          !llvm::all_of(llvm::seq(factors.units.size()), [&](size_t i) {
            return fit(
                ArrayRef<float>(factors.units[i] + factors.zeroPoints[i]),
                width, offset);
          }))
        continue;
      for (float &zeroPoint : factors.zeroPoints)
        zeroPoint += offset;
      return *Element::getInteger(width, /*isUnsigned=*/true);
    }
  }
  return createStringError(
      "its codes or its zero points are no integers of up to 8 bits");
}

static llvm::Expected<Scheme> chooseScheme(const Element &element,
                                           const Factors &factors,
                                           ArrayRef<int64_t> shape) {
  if (factors.scales.empty())
    return Scheme::getBare(element);
  if (!llvm::all_of(factors.scales,
                    [](float scale) { return std::isfinite(scale); }))
    return createStringError("one of its scales is not finite");
  int64_t rows = shape.end()[-2], length = shape.back();
  ScaleLevel level{Element::get("f32"), {findBlockSize(factors, length, 1)}};
  int64_t block = level.block[0];
  // The integer kernels take a scale for each row, which costs little.
  bool isShort = block != Scheme::kWholeDim && block < 16;
  if (isShort || element.getKind() == Element::Kind::Float)
    level.block.insert(level.block.begin(),
                       findBlockSize(factors, rows, length));
  if (level.block == decltype(level.block){1, 1} && rows * length > 1)
    return createStringError("each of its elements has a scale of its own");
  if (element.getBitWidth() < 8 && block != Scheme::kWholeDim)
    for (StringRef name : {"bf16", "f16"})
      if (holdsAll(Element::get(name), factors.scales))
        level.type = Element::get(name);
  if (element.isUnsigned())
    level.offset = Element::get("i8");
  return Scheme::get(element, {level});
}

static void writeParts(const Scheme &scheme, ArrayRef<int64_t> shape,
                       const Factors &factors, Parts<char *> parts) {
  auto rank = static_cast<int64_t>(shape.size());
  Parts<PartLayout> layouts = getPartLayouts(scheme, rank);
  const Element &element = scheme.getElement();
  int64_t width = element.getBitWidth(), length = shape.back(),
          rows = shape.end()[-2];
  int64_t rowBytes = layouts.data.getShape(shape).back();
  std::memset(parts.data, 0, layouts.data.getByteSize(shape));
  auto getBlock = [&](int64_t dim) {
    int64_t size = scheme.getBlockSize(dim, rank);
    return size == Scheme::kWholeDim ? shape[dim] : size;
  };

  int64_t blockRows = getBlock(rank - 2), blockLength = getBlock(rank - 1),
          block = 0;
  for (auto [i, units] : llvm::enumerate(factors.units)) {
    int64_t row = static_cast<int64_t>(i) / length,
            k = static_cast<int64_t>(i) % length;
    float zeroPoint = scheme.hasZeroPoints() ? factors.zeroPoints[i] : 0;
    // `encode` would clamp the least integer.
    uint32_t code =
        element.getKind() == Element::Kind::Float
            ? element.encode(units)
            : static_cast<int>(units + zeroPoint) & llvm::maxUIntN(width);
    char *byte = parts.data + row * rowBytes + k * width / 8;
    for (code <<= k * width % 8; code != 0; code >>= 8, ++byte)
      *byte = static_cast<char>(*byte | code);

    if (!scheme.getScale() || row % rows % blockRows != 0 ||
        k % blockLength != 0)
      continue;
    uint32_t scale = scheme.getScale()->encode(factors.scales[i]);
    int64_t scaleBytes = scheme.getScale()->getBitWidth() / 8;
    std::memcpy(parts.scales + block * scaleBytes, &scale, scaleBytes);
    if (scheme.hasZeroPoints())
      parts.zeroPoints[block] = static_cast<char>(static_cast<int>(zeroPoint));
    ++block;
  }
}

static llvm::Expected<EncodedWeight> storeFactors(const Element &element,
                                                  Factors &factors,
                                                  RankedTensorType logical,
                                                  StringRef name) {
  // A zero point goes with a scale.
  if (element.isUnsigned())
    factors.scales.resize(factors.units.size(), 1);
  llvm::Expected<Scheme> scheme =
      chooseScheme(element, factors, logical.getShape());
  if (!scheme)
    return scheme.takeError();
  auto type = QuantizedTensorType::get(logical, *scheme);
  return EncodedWeight{type, buildParts(type, name, [&](Parts<char *> parts) {
                         writeParts(*scheme, logical.getShape(), factors,
                                    parts);
                       })};
}

/// Allows for the roundings of a product in bf16.
static bool isProductOf(const Factors &factors, ArrayRef<float> values) {
  return llvm::all_of(llvm::seq(values.size()), [&](size_t i) {
    return std::abs(values[i] - factors.units[i] * factors.scales[i]) <=
           std::abs(values[i]) / 64;
  });
}

llvm::Expected<EncodedWeight> fpq::importDequantization(ConstantView weight,
                                                        StringRef name) {
  SmallVector<Dequantization> found;
  DenseSet<Operation *> visited;
  findDequantizations(weight.getExpression().root, found, visited);
  if (llvm::is_contained(weight.getShape(), 0))
    return createStringError("its weight is empty");
  ConstantExpression::Overrides onlyUnits, onlyScales, onlyZeroPoints;
  for (const Dequantization &each : found) {
    if (each.scale)
      onlyUnits[each.scale] = onlyScales[each.units] =
          onlyZeroPoints[each.scale] = 1;
    if (each.codes)
      onlyZeroPoints[each.codes] = 0;
  }
  weight.dropRoundings();
  auto read = [&](const ConstantExpression::Overrides &overrides,
                  std::vector<float> &values) {
    if (failed(weight.evaluate(overrides)))
      return false;
    std::vector<float> storage;
    values = weight.read(storage)->vec();
    return true;
  };
  Factors factors;
  if (!read(onlyUnits, factors.units) ||
      (found.front().scale && !read(onlyScales, factors.scales)) ||
      (found.front().codes && !read(onlyZeroPoints, factors.zeroPoints)))
    return createStringError("its weight cannot be computed at compile time");
  for (float &zeroPoint : factors.zeroPoints)
    zeroPoint = -zeroPoint;
  // An override holds for every use, and one piece may be another's scale.
  if (std::vector<float> values; found.size() > 1 && found.front().scale)
    if (!read(ConstantExpression::Overrides(), values) ||
        !isProductOf(factors, values))
      return createStringError("its pieces are computed from one another");

  llvm::Expected<Element> element =
      found.front().element ? *found.front().element : chooseInteger(factors);
  if (!element)
    return element.takeError();
  Type type = weight.getNarrowestType();
  if (!isExpressedType(type))
    type = Float32Type::get(type.getContext());
  return storeFactors(*element, factors,
                      RankedTensorType::get(weight.getShape(), type), name);
}

llvm::Expected<EncodedWeight> fpq::importIntegers(ArrayRef<float> values,
                                                  ArrayRef<int64_t> shape,
                                                  StringRef name,
                                                  MLIRContext *context) {
  Factors factors{values.vec(), {}, {}};
  auto type = RankedTensorType::get(shape, Float32Type::get(context));
  if (llvm::all_of(values,
                   [](float v) { return v >= INT8_MIN && v <= INT8_MAX; }))
    return storeFactors(Element::get("i8"), factors, type, name);
  for (; !values.empty(); values = values.drop_front(shape.back()))
    factors.zeroPoints.insert(
        factors.zeroPoints.end(), shape.back(),
        std::max(-*llvm::min_element(values.take_front(shape.back())), 0.0F));
  llvm::Expected<Element> element = chooseInteger(factors);
  if (!element)
    return element.takeError();
  return storeFactors(*element, factors, type, name);
}
