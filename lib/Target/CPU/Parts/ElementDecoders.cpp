//===- ElementDecoders.cpp - Words to operands ----------------------------===//

#include "Parts.h"
#include "fpq/Builder/Codec.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <cmath>
#include <numeric>

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

std::optional<SmallIntegers> SmallIntegers::get(const Element &element) {
  if (element.getBitWidth() > 8)
    return std::nullopt;
  std::vector<float> table = element.getValueTable();
  // The largest value is 1 to 128 units. Prefer the smallest integers.
  for (int bits = 0; bits < 8; ++bits) {
    float unit = std::ldexp(1.0F, element.getMaxExponent() - bits);
    auto isSmall = [&](float value) {
      float units = value / unit;
      return units == std::trunc(units) && units >= -128 && units <= 127 &&
             units * unit == value;
    };
    auto toUnits = [&](float value) { return static_cast<int>(value / unit); };
    if (llvm::all_of(table, isSmall))
      return SmallIntegers{llvm::map_to_vector(table, toUnits), unit};
  }
  return std::nullopt;
}

/// Returns `count` values of `type` from `table`, from `first` on and around.
template <typename T>
static Expr repeatTable(ImplicitLocOpBuilder &builder, Type type,
                        ArrayRef<T> table, int64_t count, int64_t first = 0) {
  return Expr::getVector<T>(
      builder, type,
      llvm::map_to_vector(llvm::seq(first, first + count),
                          [&](int64_t i) { return table[i % table.size()]; }));
}

/// Decodes the low 4 bits of each i32 by table. Returns null if `isa` cannot.
static Expr lookUpFloats(const InstructionSet &isa, ArrayRef<float> table,
                         Expr codes) {
  ImplicitLocOpBuilder &builder = codes.getBuilder();
  auto getRun = [&](int64_t first) {
    return repeatTable(builder, builder.getF32Type(), table, isa.lanes, first);
  };
  if (!isa.lookUpFloatsByByte.empty()) {
    Exprs operands = llvm::map_to_vector(
        llvm::seq(4), [&](int i) { return getRun(i * isa.lanes).asInt(8); });
    operands.push_back(((codes & 15) * 0x04040404 + 0x03020100).asInt(8));
    return emitIntrinsic(isa.lookUpFloatsByByte, operands.back().getType(),
                         operands)
        .asF32();
  }
  if (isa.lookUpFloats.empty())
    return {};
  auto lookUp = [&](Expr run) {
    return emitIntrinsic(isa.lookUpFloats, run.getType(), {run, codes});
  };
  if (isa.lanes >= 16)
    return lookUp(getRun(0));
  return select(isEqual(codes & 8, 0), lookUp(getRun(0)), lookUp(getRun(8)));
}

Expr cpu::decodeToFloats(const Element &element, const InstructionSet &isa,
                         Expr codes) {
  if (element.getBitWidth() <= 4)
    if (Expr values =
            lookUpFloats(isa, element.getValueTable(), codes.toInt(32)))
      return values;
  return emitDecode(element, codes);
}

namespace {
/// For elements of whole bytes: each word is one element.
class WholeWordDecoder : public ElementDecoder {
public:
  explicit WholeWordDecoder(const Element &element)
      : ElementDecoder(element.getBitWidth(), /*groupLength=*/4),
        element(element) {}

  Expr decode(ArrayRef<Expr> words, int64_t index) const override {
    return emitDecode(element, words[index]);
  }

private:
  Element element;
};

/// For narrower elements, which are cut out of 32-bit words.
class BitFieldDecoder : public ElementDecoder {
public:
  BitFieldDecoder(const Element &element, const InstructionSet &isa)
      : ElementDecoder(32, 32 / std::gcd(element.getBitWidth(), 32)),
        element(element), isa(isa) {}

  Expr decode(ArrayRef<Expr> words, int64_t index) const override {
    int64_t first = index * element.getBitWidth();
    Expr code = words[first / 32] >> (first % 32);
    if (first % 32 + element.getBitWidth() > 32)
      code = code | (words[first / 32 + 1] << (32 - first % 32));
    return decodeToFloats(element, isa, code);
  }

private:
  Element element;
  const InstructionSet &isa;
};

/// Joins the top halves of two decoded f32.
class FloatPairDecoder : public ElementDecoder {
public:
  explicit FloatPairDecoder(std::unique_ptr<ElementDecoder> floats)
      : ElementDecoder(floats->wordBits, floats->groupLength),
        floats(std::move(floats)) {}

  Expr decode(ArrayRef<Expr> words, int64_t index) const override {
    Expr low = floats->decode(words, 2 * index).asInt(32);
    Expr high = floats->decode(words, 2 * index + 1).asInt(32);
    return (low >> 16) | (high & 0xFFFF0000);
  }

private:
  std::unique_ptr<ElementDecoder> floats;
};

/// Gives one nibble from each half of a word, as two bf16.
class NibblePairDecoder : public ElementDecoder {
public:
  NibblePairDecoder(const Element &element, const InstructionSet &isa)
      : ElementDecoder(32, /*groupLength=*/8), isa(isa) {
    for (float value : element.getValueTable())
      table.push_back(static_cast<int16_t>(f32::toBits(value) >> 16));
  }

  Expr decode(ArrayRef<Expr> words, int64_t index) const override {
    Expr nibbles = (words.front() >> (4 * index)).asInt(16);
    Expr values =
        repeatTable<int16_t>(nibbles.getBuilder(), nibbles.getElementType(),
                             table, nibbles.getLanes());
    return emitIntrinsic(isa.lookUpBF16, values.getType(), {values, nibbles})
        .asInt(32);
  }
  int64_t getSourcePosition(int64_t position) const override {
    return position % 2 * 4 + position / 2;
  }

private:
  const InstructionSet &isa;
  SmallVector<int16_t> table;
};

/// Gives a word's even bytes as two bf16, and then its odd ones. Each half of a
/// bf16 is looked up by the byte's magnitude.
class BytePairDecoder : public ElementDecoder {
public:
  /// Returns whether the codes are bytes of a sign and a magnitude.
  static bool fits(const Element &element, const InstructionSet &isa) {
    return !isa.lookUpManyBytes.empty() && element.getBitWidth() == 8 &&
           element.getKind() == Element::Kind::Float &&
           element.decode(0x80) == 0;
  }

  BytePairDecoder(const Element &element, const InstructionSet &isa)
      : ElementDecoder(32, /*groupLength=*/8), isa(isa) {
    for (float value : element.getValueTable()) {
      highBytes.push_back(static_cast<int8_t>(f32::toBits(value) >> 24));
      lowBytes.push_back(static_cast<int8_t>(f32::toBits(value) >> 16));
    }
  }

  Expr decode(ArrayRef<Expr> words, int64_t index) const override {
    Expr codes = words[index / 2].asInt(8);
    auto lookUp = [&](ArrayRef<int8_t> table) {
      auto getRun = [&](int64_t first) {
        return repeatTable(codes.getBuilder(), codes.getElementType(), table,
                           codes.getLanes(), first);
      };
      return emitIntrinsic(isa.lookUpManyBytes, codes.getType(),
                           {getRun(0), codes, getRun(codes.getLanes())});
    };
    Expr high = (lookUp(highBytes) | (codes & 0x80)).asInt(16);
    Expr low = lookUp(lowBytes).asInt(16);
    return (index % 2 == 0 ? (high << 8) | (low & 0xFF)
                           : (high & 0xFF00) | (low >> 8))
        .asInt(32);
  }

  int64_t getSourcePosition(int64_t position) const override {
    return position / 4 * 4 + position % 2 * 2 + position / 2 % 2;
  }

private:
  const InstructionSet &isa;
  SmallVector<int8_t> highBytes, lowBytes;
};

/// Gives each bf16 of a pair as an f32.
class WideningDecoder : public ElementDecoder {
public:
  explicit WideningDecoder(std::unique_ptr<ElementDecoder> pairs)
      : ElementDecoder(pairs->wordBits, pairs->groupLength),
        pairs(std::move(pairs)) {}

  Expr decode(ArrayRef<Expr> words, int64_t index) const override {
    Expr pair = pairs->decode(words, index / 2);
    return (index % 2 == 0 ? pair << 16 : pair & 0xFFFF0000).asF32();
  }

  int64_t getSourcePosition(int64_t position) const override {
    return pairs->getSourcePosition(position);
  }

private:
  std::unique_ptr<ElementDecoder> pairs;
};

/// Gives a word's low nibbles as one operand and its high ones as the next.
class NibbleDecoder : public ElementDecoder {
public:
  NibbleDecoder(const SmallIntegers &integers, const InstructionSet &isa)
      : ElementDecoder(32, /*groupLength=*/8), isa(isa) {
    for (int value : integers.values)
      table.push_back(static_cast<int8_t>(value + integers.getOffset(isa)));
  }

  Expr decode(ArrayRef<Expr> words, int64_t index) const override {
    Expr nibbles = words.front() >> (4 * index);
    if (!isa.ignoresHighIndexBits)
      nibbles = nibbles & 0x0F0F0F0F;
    nibbles = nibbles.asInt(8);
    Expr values =
        repeatTable<int8_t>(nibbles.getBuilder(), nibbles.getElementType(),
                            table, nibbles.getLanes());
    return emitIntrinsic(isa.lookUpBytes, values.getType(), {values, nibbles})
        .asInt(32);
  }
  int64_t getSourcePosition(int64_t position) const override {
    return position % 4 * 2 + position / 4;
  }

private:
  const InstructionSet &isa;
  SmallVector<int8_t> table;
};

/// For 8-bit integers.
class ByteDecoder : public ElementDecoder {
public:
  explicit ByteDecoder(int offset)
      : ElementDecoder(32, /*groupLength=*/8), offset(offset) {}

  Expr decode(ArrayRef<Expr> words, int64_t index) const override {
    return (words[index].asInt(8) + static_cast<int8_t>(offset)).asInt(32);
  }

private:
  int offset;
};

/// Widens the two bytes of each 16-bit word.
class WordPairDecoder : public ElementDecoder {
public:
  WordPairDecoder() : ElementDecoder(16, /*groupLength=*/8) {}

  Expr decode(ArrayRef<Expr> words, int64_t index) const override {
    Expr word = words[index];
    return word.asInt(8).toSigned(word.getElementType()).asInt(32);
  }
};
} // namespace

std::unique_ptr<ElementDecoder>
cpu::makeFloatDecoder(const Element &element, const InstructionSet &isa) {
  if (BytePairDecoder::fits(element, isa))
    return std::make_unique<WideningDecoder>(
        std::make_unique<BytePairDecoder>(element, isa));
  if (element.getBitWidth() % 8 == 0)
    return std::make_unique<WholeWordDecoder>(element);
  return std::make_unique<BitFieldDecoder>(element, isa);
}

std::unique_ptr<ElementDecoder>
cpu::makeBF16Decoder(const Element &element, const InstructionSet &isa) {
  if (element.getBitWidth() == 4 && !isa.lookUpBF16.empty())
    return std::make_unique<NibblePairDecoder>(element, isa);
  if (BytePairDecoder::fits(element, isa))
    return std::make_unique<BytePairDecoder>(element, isa);
  return std::make_unique<FloatPairDecoder>(makeFloatDecoder(element, isa));
}

std::unique_ptr<ElementDecoder>
cpu::makeByteDecoder(const Element &element, const SmallIntegers &integers,
                     const InstructionSet &isa) {
  if (element.getKind() == Element::Kind::Integer && element.getBitWidth() == 8)
    return std::make_unique<ByteDecoder>(integers.getOffset(isa));
  if (element.getBitWidth() == 4 && !isa.lookUpBytes.empty())
    return std::make_unique<NibbleDecoder>(integers, isa);
  return nullptr;
}

std::unique_ptr<ElementDecoder> cpu::makeWordDecoder(const Element &element) {
  if (element.getKind() != Element::Kind::Integer || element.getBitWidth() != 8)
    return nullptr;
  return std::make_unique<WordPairDecoder>();
}
