//===- IntegerDecoders.cpp - Words to integer operands --------------------===//

#include "Parts.h"
#include "fpq/Format/BitPlanes.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

std::optional<SmallIntegers> SmallIntegers::get(const Element &element) {
  if (element.getBitWidth() > 8)
    return std::nullopt;
  std::vector<float> table = element.getValueTable();
  // The largest value is 1 to 255 units. Prefer the smallest integers.
  for (int bits = 0; bits < 8; ++bits) {
    float unit = std::ldexp(1.0F, element.getMaxExponent() - bits);
    auto isSmall = [&](float value) {
      float units = value / unit;
      return units == std::trunc(units) && units >= INT8_MIN &&
             units <= (element.isUnsigned() ? UINT8_MAX : INT8_MAX) &&
             units * unit == value;
    };
    auto toUnits = [&](float value) { return static_cast<int>(value / unit); };
    if (llvm::all_of(table, isSmall))
      return SmallIntegers{llvm::map_to_vector(table, toUnits), unit};
  }
  return std::nullopt;
}

/// Returns the word that has `byte` in each of its bytes.
static uint32_t inEachByte(uint32_t byte) { return byte * 0x01010101; }

namespace {
/// Brings four codes into the bytes of a lane. An integer is then nearly its
/// value, and any other code is looked up.
class ByteDecoder : public ElementDecoder {
public:
  ByteDecoder(const Element &element, const SmallIntegers &integers, int offset,
              const InstructionSet &isa)
      : ElementDecoder(
            32,
            std::max<int64_t>(BitPlanes(element.getBitWidth()).groupLength, 8)),
        isa(isa), width(element.getBitWidth()), planes(width), offset(offset) {
    // A lookup that needs no mask costs less than mending an integer's sign.
    needsMask = !(width == 4 && isa.ignoresHighIndexBits);
    if (element.getKind() != Element::Kind::Integer || !needsMask)
      for (int value : integers.values)
        table.push_back(static_cast<int8_t>(value + offset));
    else if (!element.isUnsigned())
      // Flipping its sign bit adds half the range to an integer, and flipping
      // the others subtracts it from one less than that.
      flips = (1 << (width - 1)) - (integers.unit < 0 ? 1 : 0);
  }

  Expr decode(ArrayRef<Expr> words, int64_t index) const override {
    Expr codes = words.front().like(0);
    for (BitPlanes::Field field : planes.fields)
      codes = codes | readField(words, field, index);
    codes = codes.asInt(8);
    return (table.empty() ? codes + static_cast<int8_t>(offset - flips)
                          : lookUp(codes))
        .asInt(32);
  }

  /// A code of one field needs no planes, if the activations are reordered.
  bool readsPlanes() const override { return planes.fields.size() > 1; }
  int64_t getSourcePosition(int64_t position) const override {
    return readsPlanes() || width == 8
               ? position
               : position % 4 * (8 / width) + position / 4;
  }

private:
  /// Returns that field of operand `index`, in its place in each byte.
  Expr readField(ArrayRef<Expr> words, BitPlanes::Field field,
                 int64_t index) const {
    int64_t place = planes.locate(field, 4 * index);
    auto mask = llvm::maskTrailingOnes<uint32_t>(field.bits);
    // One flip serves all of a word's fields.
    uint32_t bits = (flips >> field.low & mask) * (UINT8_MAX / mask);
    Expr word = words[place / 32] ^ inEachByte(bits);
    int64_t shift = place % 32 - field.low;
    word = shift < 0 ? word << -shift : word >> shift;
    return needsMask ? word & inEachByte(mask << field.low) : word;
  }

  /// Looks the low bits up in each part of the table, and picks by the others.
  Expr lookUp(Expr codes) const {
    int length =
        isa.ignoresHighIndexBits ? static_cast<int>(codes.getLanes()) : 16;
    Expr indices = 1 << width > length && !isa.ignoresHighIndexBits
                       ? codes & (length - 1)
                       : codes;
    Exprs values;
    for (ArrayRef<int8_t> rest = table; !rest.empty();
         rest = rest.drop_front(std::min<size_t>(length, rest.size()))) {
      Expr part = repeatTable(codes.getBuilder(), codes.getElementType(),
                              rest.take_front(length), codes.getLanes());
      values.push_back(
          emitIntrinsic(isa.lookUpBytes, part.getType(), {part, indices}));
    }
    return selectByBits(codes, std::move(values), /*firstBit=*/length);
  }

  const InstructionSet &isa;
  int width;
  BitPlanes planes;
  int offset;
  bool needsMask;
  /// One or the other is set, or for an unsigned integer neither.
  SmallVector<int8_t> table;
  int flips = 0;
};

/// Widens the even bytes of an operand to one of i16, and then the odd ones.
class WordPairDecoder : public ElementDecoder {
public:
  WordPairDecoder(std::unique_ptr<ElementDecoder> bytes, bool areSigned)
      : ElementDecoder(bytes->wordBits, bytes->groupLength),
        bytes(std::move(bytes)), areSigned(areSigned) {}

  Expr decode(ArrayRef<Expr> words, int64_t index) const override {
    Expr pairs = bytes->decode(words, index / 2).asInt(16);
    if (index % 2 == 0)
      pairs = pairs << 8;
    return (areSigned ? pairs.shiftRightSigned(8) : pairs >> 8).asInt(32);
  }
  bool readsPlanes() const override { return bytes->readsPlanes(); }
  int64_t getSourcePosition(int64_t position) const override {
    return bytes->getSourcePosition(position / 4 * 4 + position % 2 * 2 +
                                    position / 2 % 2);
  }

private:
  std::unique_ptr<ElementDecoder> bytes;
  bool areSigned;
};
} // namespace

std::unique_ptr<ElementDecoder>
cpu::makeByteDecoder(const Element &element, const SmallIntegers &integers,
                     const InstructionSet &isa) {
  if (isa.lookUpBytes.empty())
    return nullptr;
  return std::make_unique<ByteDecoder>(element, integers,
                                       integers.getOffset(isa), isa);
}

std::unique_ptr<ElementDecoder>
cpu::makeWordDecoder(const Element &element, const SmallIntegers &integers,
                     const InstructionSet &isa) {
  if (isa.lookUpBytes.empty())
    return nullptr;
  return std::make_unique<WordPairDecoder>(
      std::make_unique<ByteDecoder>(element, integers, /*offset=*/0, isa),
      integers.areSignedBytes());
}
