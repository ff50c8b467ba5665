//===- Element.h - What one code stands for ---------------------*- C++ -*-===//

#ifndef FPQ_FORMAT_ELEMENT_H
#define FPQ_FORMAT_ELEMENT_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/ADT/bit.h"
#include "llvm/Support/Error.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

namespace mlir::fpq {

/// The fields of an f32.
namespace f32 {
constexpr int kMantissaBits = 23;
constexpr int kBias = 127;
constexpr uint32_t kMagnitudeMask = 0x7FFFFFFF;
constexpr uint32_t kMantissaMask = 0x007FFFFF;
constexpr uint32_t kInfinity = 0x7F800000;
constexpr uint32_t kQuietNan = 0x7FC00000;
/// Adding this to a small value rounds it to an integer, ties to even, and
/// leaves that integer in the low bits in two's complement.
constexpr float kRoundingShift = 0x1.8p23F;

inline uint32_t toBits(float value) { return llvm::bit_cast<uint32_t>(value); }
inline float fromBits(uint32_t bits) { return llvm::bit_cast<float>(bits); }
} // namespace f32

/// The bit fields of a binary float with a sign and subnormals.
struct FloatFormat {
  enum class NonFinite : uint8_t {
    None,
    /// The top exponent holds the infinities and the NaNs.
    Ieee,
    /// The largest magnitude is NaN.
    NanOnTop,
    /// The code of -0 is NaN.
    NanAsNegativeZero,
  };

  int exponentBits;
  int mantissaBits;
  int bias;
  NonFinite nonFinite;

  uint32_t getSignBit() const { return 1U << (exponentBits + mantissaBits); }
  /// Returns the code of the largest finite value.
  uint32_t getMaxCode() const;
  /// Returns the code that a positive NaN is cast to.
  uint32_t getNanCode() const;
  /// Returns whether the format has 16 bits or more. Such casts follow IEEE 754
  /// and overflow to infinity; narrower ones saturate.
  bool isWide() const { return exponentBits + mantissaBits >= 15; }
  /// Returns the f32 bits that a magnitude is clamped to before it is rounded.
  uint32_t getClampBits() const;
  /// Returns the f32 bits of the least normal value.
  uint32_t getMinNormalBits() const {
    return uint32_t(1 - bias + f32::kBias) << f32::kMantissaBits;
  }
  float getLeastValue() const {
    return std::ldexp(1.0F, 1 - bias - mantissaBits);
  }
  /// Returns the power of two whose last f32 place is the least subnormal.
  float getSubnormalShift() const {
    return f32::fromBits(
        getMinNormalBits() +
        ((f32::kMantissaBits - mantissaBits) << f32::kMantissaBits));
  }
  /// Returns whether the values lie on three lines, each of half the slope of
  /// the last. A magnitude's code is then the least of three roundings.
  bool hasThreeBinades() const {
    return exponentBits == 2 && nonFinite == NonFinite::None;
  }
  /// Returns what to add to a magnitude over 2^`binade` to round it, and to
  /// leave its code on that line in the low bits.
  float getBinadeShift(int binade) const {
    return f32::fromBits(f32::toBits(getSubnormalShift()) +
                         (binade << mantissaBits));
  }
};

/// A set of up to 2^32 codes and the values that they stand for: the type of a
/// tensor's elements, or of its scales.
class Element {
public:
  enum class Kind : uint8_t {
    Float,
    /// E8M0: 2^(code - 127), and NaN for 255.
    PowerOfTwo,
    /// Unsigned or two's complement, times a power of two.
    Integer,
    /// An index into a table.
    Codebook,
  };

  static constexpr size_t kMaxCodebookSize = 256;

  /// Finds an element by its builtin type's name (`f4E2M1FN`, `i8`), or by its
  /// short name (`e2m1`, `nf4`).
  static std::optional<Element> lookup(llvm::StringRef name);
  /// Like `lookup`, for a name that is known to exist.
  static Element get(llvm::StringRef name);
  /// Returns the integer of `width` bits, if that is 2 to 8.
  static std::optional<Element> getInteger(unsigned width, bool isUnsigned);
  static llvm::Expected<Element> getCodebook(llvm::ArrayRef<float> values);
  /// Returns `af4` with the values that suit blocks of `blockSize`.
  static Element getAbnormalFloat(double blockSize);
  /// Returns the short names, which the dialect accepts as types.
  static std::vector<llvm::StringRef> getShortNames();

  Kind getKind() const { return kind; }
  /// Returns what `lookup` takes. A codebook of the user's own has no name.
  llvm::StringRef getName() const { return name; }
  int getBitWidth() const { return bitWidth; }
  const FloatFormat &getFloatFormat() const { return format; }
  llvm::ArrayRef<float> getCodebookValues() const { return values; }

  bool isAbnormalFloat() const { return name == "af4"; }
  bool isUnsigned() const { return name.starts_with("ui"); }
  /// Returns the code that a positive NaN is cast to, for a kind of float.
  uint32_t getNanCode() const {
    return kind == Kind::PowerOfTwo ? 0xFF : format.getNanCode();
  }
  /// Returns the value of an integer's lowest bit.
  float getIntegerUnit() const { return integerUnit; }
  /// Returns this integer read as a fixed-point number between -2 and 2.
  Element asFixedPoint() const;
  /// Returns this element with `encode` also giving an integer's least code.
  Element withFullRange() const;

  /// Returns the largest magnitude that `encode` gives with either sign.
  float getMax() const { return max; }
  /// Returns the least value that `encode` gives, for an integer.
  float getMin() const {
    return isUnsigned() ? 0 : -max - (hasFullRange ? integerUnit : 0);
  }
  /// Returns floor(log2(max)).
  int getMaxExponent() const;
  /// Returns how many bits follow the leading one in the top binade.
  int getPrecision() const;

  /// A codebook's codes by ascending value, and the midpoints between them.
  llvm::ArrayRef<uint8_t> getAscendingCodes() const { return ascendingCodes; }
  llvm::ArrayRef<float> getMidpoints() const { return midpoints; }

  /// Rounds each value to the nearest code. Ties go to the even code, or in a
  /// codebook to the lower value. NaN becomes +0 where it has no code. E8M0 has
  /// no nearest rounding: a scale rule chooses its codes.
  void encode(llvm::ArrayRef<float> input,
              llvm::MutableArrayRef<uint32_t> codes) const;
  uint32_t encode(float value) const;
  /// Returns a code's exact value; NaN for one past the end of a codebook.
  float decode(uint32_t code) const;
  /// Returns the value of each code, for an element of at most 8 bits.
  std::vector<float> getValueTable() const;

  bool operator==(const Element &other) const;
  bool operator!=(const Element &other) const { return !(*this == other); }

private:
  Element(Kind kind, llvm::StringRef name, int bitWidth)
      : kind(kind), name(name), bitWidth(bitWidth) {}
  static Element makeCodebook(llvm::StringRef name,
                              llvm::ArrayRef<float> values);

  Kind kind;
  llvm::StringRef name;
  int bitWidth;
  float max = 0;
  FloatFormat format{};
  float integerUnit = 1;
  bool hasFullRange = false;
  std::vector<float> values;
  std::vector<uint8_t> ascendingCodes;
  std::vector<float> midpoints;
};

llvm::hash_code hash_value(const Element &element);

} // namespace mlir::fpq

#endif // FPQ_FORMAT_ELEMENT_H
