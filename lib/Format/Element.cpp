//===- Element.cpp - What one code stands for -----------------------------===//

#include "fpq/Format/Element.h"

#include "Codebooks.h"
#include "Vectorized.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>
#include <limits>
#include <map>
#include <mutex>
#include <numeric>

using namespace llvm;
using namespace mlir::fpq;
using NonFinite = FloatFormat::NonFinite;

//===----------------------------------------------------------------------===//
// The tables
//===----------------------------------------------------------------------===//

namespace {
struct FloatRow {
  StringLiteral name;
  StringLiteral shortName;
  FloatFormat format;
};

struct CodebookRow {
  StringLiteral name;
  std::array<float, 16> values;
};
} // namespace

static constexpr FloatRow kFloats[] = {
    {"f4E2M1FN", "e2m1", {2, 1, 1, NonFinite::None}},
    {"f6E2M3FN", "e2m3", {2, 3, 1, NonFinite::None}},
    {"f6E3M2FN", "e3m2", {3, 2, 3, NonFinite::None}},
    {"f8E4M3FN", "e4m3", {4, 3, 7, NonFinite::NanOnTop}},
    {"f8E5M2", "e5m2", {5, 2, 15, NonFinite::Ieee}},
    {"f8E4M3FNUZ", "", {4, 3, 8, NonFinite::NanAsNegativeZero}},
    {"f8E5M2FNUZ", "", {5, 2, 16, NonFinite::NanAsNegativeZero}},
    {"f16", "", {5, 10, 15, NonFinite::Ieee}},
    {"bf16", "", {8, 7, 127, NonFinite::Ieee}},
    {"f32", "", {8, 23, 127, NonFinite::Ieee}},
};

static constexpr StringLiteral kPowerOfTwo = "f8E8M0FNU";
static constexpr StringLiteral kPowerOfTwoShortName = "e8m0";

static constexpr StringLiteral kIntegers[] = {"i2",  "i3",  "i4",  "i5",  "i6",
                                              "i7",  "i8",  "ui2", "ui3", "ui4",
                                              "ui5", "ui6", "ui7", "ui8"};
static constexpr StringLiteral kAbnormalFloat = "af4";

static constexpr CodebookRow kCodebooks[] = {
    // NormalFloat, from QLoRA (Dettmers et al., 2023).
    {"nf4",
     {-1.0F, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F,
      -0.091050036F, 0.0F, 0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F,
      0.44070983F, 0.562617F, 0.72295684F, 1.0F}},
    // GGUF's non-linear 4-bit integers.
    {"iq4_nl",
     {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89,
      113}},
};

//===----------------------------------------------------------------------===//
// FloatFormat
//===----------------------------------------------------------------------===//

uint32_t FloatFormat::getMaxCode() const {
  uint32_t top = getSignBit() - 1;
  if (nonFinite == NonFinite::Ieee)
    return top - (1U << mantissaBits);
  return nonFinite == NonFinite::NanOnTop ? top - 1 : top;
}

uint32_t FloatFormat::getNanCode() const {
  switch (nonFinite) {
  case NonFinite::None:
    return 0;
  case NonFinite::Ieee:
    return getMaxCode() + 1 + (1U << (mantissaBits - 1));
  case NonFinite::NanOnTop:
    return getSignBit() - 1;
  case NonFinite::NanAsNegativeZero:
    return getSignBit();
  }
  llvm_unreachable("unknown non-finite encoding");
}

uint32_t FloatFormat::getClampBits() const {
  uint32_t code = getMaxCode() + (isWide() ? 1 : 0);
  return (code << (f32::kMantissaBits - mantissaBits)) +
         (uint32_t(f32::kBias - bias) << f32::kMantissaBits);
}

static float decodeFloat(const FloatFormat &format, uint32_t code) {
  uint32_t magnitude = code & (format.getSignBit() - 1);
  bool negative = magnitude != code;
  float value = std::numeric_limits<float>::quiet_NaN();
  if (format.nonFinite == NonFinite::NanAsNegativeZero &&
      code == format.getNanCode())
    return value;

  if (magnitude <= format.getMaxCode()) {
    int exponent = std::max<int>(magnitude >> format.mantissaBits, 1);
    uint32_t significand = magnitude - ((exponent - 1) << format.mantissaBits);
    value = std::ldexp(static_cast<float>(significand),
                       exponent - format.bias - format.mantissaBits);
  } else if (format.nonFinite == NonFinite::Ieee &&
             magnitude == format.getMaxCode() + 1) {
    value = std::numeric_limits<float>::infinity();
  }
  return negative ? -value : value;
}

FPQ_VECTORIZED static void encodeInThreeBinades(FloatFormat format,
                                                ArrayRef<float> input,
                                                uint32_t *__restrict codes) {
  const float shifts[] = {format.getBinadeShift(0), format.getBinadeShift(1),
                          format.getBinadeShift(2)};
  const uint32_t signBit = format.getSignBit();
  const int signShift = 31 - format.exponentBits - format.mantissaBits;
  const uint32_t top = f32::toBits(shifts[0]) + format.getMaxCode();
  for (auto [i, value] : enumerate(input)) {
#pragma clang fp contract(fast) // The products are exact.
    float magnitude = std::abs(value);
    uint32_t code = std::min(top, f32::toBits(magnitude + shifts[0]));
    code = std::min(code, f32::toBits(magnitude * 0.5F + shifts[1]));
    code = std::min(code, f32::toBits(magnitude * 0.25F + shifts[2]));
    code = (code & (signBit - 1)) | (f32::toBits(value) >> signShift & signBit);
    codes[i] = std::isnan(value) ? 0 : code;
  }
}

/// Has no branch on a value, so that the loop vectorizes.
FPQ_VECTORIZED static void encodeFloats(FloatFormat format,
                                        ArrayRef<float> input,
                                        MutableArrayRef<uint32_t> codes) {
  const int dropped = f32::kMantissaBits - format.mantissaBits;
  const int signPosition = format.exponentBits + format.mantissaBits;
  const uint32_t rebias = uint32_t(f32::kBias - format.bias)
                          << f32::kMantissaBits;
  const uint32_t clamp = format.getClampBits();
  const uint32_t minNormal = format.getMinNormalBits();
  const uint32_t nanCode = format.getNanCode();
  const float shift = format.getSubnormalShift();
  auto encodeAll = [&](auto finish) FPQ_INLINE {
    for (size_t i = 0, e = input.size(); i < e; ++i) {
      uint32_t bits = f32::toBits(input[i]);
      uint32_t magnitude = bits & f32::kMagnitudeMask;
      uint32_t clamped = std::min(magnitude, clamp);
      uint32_t half = (1U << (dropped - 1)) - 1 + ((clamped >> dropped) & 1);
      uint32_t normal = (clamped - rebias + half) >> dropped;
      uint32_t subnormal =
          f32::toBits(f32::fromBits(clamped) + shift) - f32::toBits(shift);
      codes[i] =
          finish(clamped < minNormal ? subnormal : normal,
                 (bits >> 31) << signPosition, magnitude > f32::kInfinity);
    }
  };
  if (format.nonFinite == NonFinite::None)
    encodeAll([](uint32_t code, uint32_t sign, bool isNan) {
      return isNan ? 0 : code | sign;
    });
  else if (format.nonFinite == NonFinite::NanAsNegativeZero)
    encodeAll([&](uint32_t code, uint32_t sign, bool isNan) {
      return isNan ? nanCode : code == 0 ? 0 : code | sign;
    });
  else
    encodeAll([&](uint32_t code, uint32_t sign, bool isNan) {
      return (isNan ? nanCode : code) | sign;
    });
}

//===----------------------------------------------------------------------===//
// Element
//===----------------------------------------------------------------------===//

std::optional<Element> Element::lookup(StringRef name) {
  if (name.empty())
    return std::nullopt;
  for (const FloatRow &row : kFloats) {
    if (name != row.name && name != row.shortName)
      continue;
    Element element(Kind::Float, row.name,
                    1 + row.format.exponentBits + row.format.mantissaBits);
    element.format = row.format;
    element.max = element.decode(row.format.getMaxCode());
    return element;
  }
  if (name == kPowerOfTwo || name == kPowerOfTwoShortName) {
    Element element(Kind::PowerOfTwo, kPowerOfTwo, 8);
    element.max = element.decode(0xFE);
    return element;
  }
  if (const auto *integer = find(kIntegers, name);
      integer != std::end(kIntegers))
    return getInteger(integer->back() - '0', integer->front() == 'u');
  for (const CodebookRow &row : kCodebooks)
    if (name == row.name)
      return makeCodebook(row.name, row.values);
  if (name == kAbnormalFloat)
    return getAbnormalFloat(64);
  return std::nullopt;
}

std::optional<Element> Element::getInteger(unsigned width, bool isUnsigned) {
  if (width < 2 || width > 8)
    return std::nullopt;
  size_t index = (isUnsigned ? std::size(kIntegers) / 2 : 0) + width - 2;
  Element element(Kind::Integer, kIntegers[index], static_cast<int>(width));
  element.max = static_cast<float>(maxIntN(isUnsigned ? width + 1 : width));
  return element;
}

Element Element::getAbnormalFloat(double blockSize) {
  // Deriving the values takes milliseconds.
  static std::mutex mutex;
  static std::map<double, std::vector<float>> derived;
  std::lock_guard lock(mutex);
  std::vector<float> &values = derived[blockSize];
  if (values.empty())
    values = deriveAbnormalFloat(blockSize);
  return makeCodebook(kAbnormalFloat, values);
}

Element Element::get(StringRef name) {
  if (std::optional<Element> element = lookup(name))
    return *element;
  llvm_unreachable("unknown element");
}

std::vector<StringRef> Element::getShortNames() {
  std::vector<StringRef> names;
  for (const FloatRow &row : kFloats)
    if (!row.shortName.empty())
      names.push_back(row.shortName);
  names.push_back(kPowerOfTwoShortName);
  for (const CodebookRow &row : kCodebooks)
    names.push_back(row.name);
  names.push_back(kAbnormalFloat);
  return names;
}

Element Element::makeCodebook(StringRef name, ArrayRef<float> values) {
  Element element(Kind::Codebook, name,
                  std::max<int>(1, Log2_64_Ceil(values.size())));
  element.values = values;
  for (float value : values)
    element.max = std::max(element.max, std::abs(value));

  std::vector<uint8_t> &codes = element.ascendingCodes;
  codes.resize(values.size());
  std::iota(codes.begin(), codes.end(), 0);
  sort(codes, [&](int a, int b) {
    return std::pair(values[a], a) < std::pair(values[b], b);
  });
  for (auto [low, high] : zip(codes, drop_begin(codes)))
    element.midpoints.push_back(values[low] / 2 + values[high] / 2);
  return element;
}

Expected<Element> Element::getCodebook(ArrayRef<float> values) {
  if (values.empty() || values.size() > kMaxCodebookSize)
    return createStringError("expected a codebook of 1 to " +
                             Twine(kMaxCodebookSize) + " values, but got " +
                             Twine(values.size()));
  for (auto [index, value] : enumerate(values))
    if (!std::isfinite(value))
      return createStringError("codebook entry " + Twine(index) +
                               " is not finite");
  Element element = makeCodebook("", values);
  if (element.max == 0)
    return createStringError("codebook holds only zeros");
  for (const CodebookRow &row : kCodebooks)
    if (Element named = makeCodebook(row.name, row.values); named == element)
      return named;
  return element;
}

Element Element::asFixedPoint() const {
  Element element = *this;
  element.integerUnit = std::ldexp(1.0F, 2 - bitWidth);
  element.max = static_cast<float>(maxIntN(bitWidth)) * element.integerUnit;
  return element;
}

Element Element::withFullRange() const {
  Element element = *this;
  element.hasFullRange = true;
  return element;
}

int Element::getMaxExponent() const { return std::ilogb(max); }

int Element::getPrecision() const {
  return kind == Kind::Float ? format.mantissaBits : std::max(bitWidth - 2, 0);
}

void Element::encode(ArrayRef<float> input,
                     MutableArrayRef<uint32_t> codes) const {
  auto withoutNan = [](float value) { return value == value ? value : 0; };
  switch (kind) {
  case Kind::Float:
    if (bitWidth == 32)
      transform(input, codes.begin(), f32::toBits);
    else if (format.hasThreeBinades())
      encodeInThreeBinades(format, input, codes.data());
    else
      encodeFloats(format, input, codes);
    return;
  case Kind::Integer:
    transform(input, codes.begin(),
              [&, low = getMin(), high = max, steps = 1 / integerUnit,
               mask = maskTrailingOnes<uint32_t>(bitWidth)](float value) {
                float units = std::clamp(withoutNan(value), low, high) * steps;
                return f32::toBits(units + f32::kRoundingShift) & mask;
              });
    return;
  case Kind::Codebook:
    std::fill_n(codes.begin(), input.size(), 0);
    for (float midpoint : midpoints)
      for (size_t i = 0, e = input.size(); i < e; ++i)
        codes[i] += midpoint < withoutNan(input[i]);
    for (uint32_t &code : codes.take_front(input.size()))
      code = ascendingCodes[code];
    return;
  case Kind::PowerOfTwo:
    break;
  }
  llvm_unreachable("a scale rule chooses E8M0 codes");
}

uint32_t Element::encode(float value) const {
  uint32_t code = 0;
  encode(value, code);
  return code;
}

float Element::decode(uint32_t code) const {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  switch (kind) {
  case Kind::Float:
    // bf16 and f32 constants are large, so they get a fast path.
    if (format.exponentBits == 8)
      return f32::fromBits(code << (32 - bitWidth));
    return decodeFloat(format, code);
  case Kind::PowerOfTwo:
    if (code == 0)
      return 0x1p-127F;
    return code == 0xFF ? kNan : f32::fromBits(code << f32::kMantissaBits);
  case Kind::Integer:
    if (isUnsigned())
      return static_cast<float>(code);
    return static_cast<float>(SignExtend32(code, bitWidth)) * integerUnit;
  case Kind::Codebook:
    return code < values.size() ? values[code] : kNan;
  }
  llvm_unreachable("unknown element kind");
}

std::vector<float> Element::getValueTable() const {
  std::vector<float> table(size_t{1} << bitWidth);
  for (auto [code, value] : enumerate(table))
    value = decode(code);
  return table;
}

bool Element::operator==(const Element &other) const {
  if (kind != Kind::Codebook || other.kind != Kind::Codebook)
    return name == other.name && integerUnit == other.integerUnit;
  return isAbnormalFloat() == other.isAbnormalFloat() &&
         all_of_zip(values, other.values, [](float a, float b) {
           return f32::toBits(a) == f32::toBits(b);
         });
}

hash_code mlir::fpq::hash_value(const Element &element) {
  return hash_combine(element.getKind(), element.getBitWidth(),
                      f32::toBits(element.getMax()));
}
