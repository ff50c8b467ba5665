//===- ElementDecoders.cpp - Words to float operands ----------------------===//

#include "Parts.h"
#include "fpq/Builder/Codec.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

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
  /// FP8 is decoded in 16-bit lanes, so two vectors cost little more than one.
  int64_t getVectorsAtOnce() const override {
    return wordBits == 8 && element.getKind() == Element::Kind::Float ? 2 : 1;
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
  int64_t getSourcePosition(int64_t position) const override {
    return floats->getSourcePosition(position);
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
} // namespace

std::unique_ptr<ElementDecoder>
cpu::makeFloatDecoder(const Element &element, const InstructionSet &isa) {
  if (BytePairDecoder::fits(element, isa))
    return std::make_unique<WideningDecoder>(
        std::make_unique<BytePairDecoder>(element, isa));
  if (auto decoder = makeBytewiseDecoder(element, isa))
    return decoder;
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
