//===- ElementDecoders.cpp - Words to operands ----------------------------===//

#include "Parts.h"
#include "fpq/Codegen/Codec.h"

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

/// Returns a vector of `type` that repeats `table`.
template <typename T>
static Expr repeatTable(ImplicitLocOpBuilder &builder, VectorType type,
                        ArrayRef<T> table) {
  SmallVector<T> values;
  for (int64_t i = 0; i < type.getNumElements(); ++i)
    values.push_back(table[i % table.size()]);
  return {builder,
          arith::ConstantOp::create(
              builder, DenseElementsAttr::get(type, ArrayRef(values)))};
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
    if (element.getBitWidth() > 4 || isa.lookUpFloats.empty())
      return emitDecode(element, code);

    ImplicitLocOpBuilder &builder = code.getBuilder();
    auto type = VectorType::get(isa.lanes, builder.getF32Type());
    Expr table = repeatTable<float>(builder, type, element.getValueTable());
    return emitIntrinsic(isa.lookUpFloats, type, {table, code});
  }

private:
  Element element;
  const InstructionSet &isa;
};

/// Gives a word's low nibbles as one operand and its high ones as the next.
class NibbleDecoder : public ElementDecoder {
public:
  NibbleDecoder(const SmallIntegers &integers, const InstructionSet &isa)
      : ElementDecoder(32, /*groupLength=*/8), isa(isa) {
    for (int value : integers.values)
      table.push_back(static_cast<int8_t>(value + integers.getOffset()));
  }

  Expr decode(ArrayRef<Expr> words, int64_t index) const override {
    Expr nibbles = words.front() >> (4 * index);
    if (!isa.ignoresHighIndexBits)
      nibbles = nibbles & 0x0F0F0F0F;
    nibbles = nibbles.asInt(8);
    auto type = cast<VectorType>(nibbles.getType());
    Expr values = repeatTable<int8_t>(nibbles.getBuilder(), type, table);
    return emitIntrinsic(isa.lookUpBytes, type, {values, nibbles}).asInt(32);
  }

  int64_t getSourcePosition(int64_t position) const override {
    return position % 4 * 2 + position / 4;
  }

private:
  const InstructionSet &isa;
  SmallVector<int8_t> table;
};

/// For 8-bit integers: flipping the sign bit adds their offset of 128.
class SignFlipDecoder : public ElementDecoder {
public:
  SignFlipDecoder() : ElementDecoder(32, /*groupLength=*/8) {}

  Expr decode(ArrayRef<Expr> words, int64_t index) const override {
    return words[index] ^ 0x80808080;
  }
};
} // namespace

std::unique_ptr<ElementDecoder>
cpu::makeFloatDecoder(const Element &element, const InstructionSet &isa) {
  if (element.getBitWidth() % 8 == 0)
    return std::make_unique<WholeWordDecoder>(element);
  return std::make_unique<BitFieldDecoder>(element, isa);
}

std::unique_ptr<ElementDecoder>
cpu::makeByteDecoder(const Element &element, const InstructionSet &isa) {
  if (element.getKind() == Element::Kind::Integer && element.getBitWidth() == 8)
    return std::make_unique<SignFlipDecoder>();
  std::optional<SmallIntegers> integers = SmallIntegers::get(element);
  if (integers && element.getBitWidth() == 4 && !isa.lookUpBytes.empty())
    return std::make_unique<NibbleDecoder>(*integers, isa);
  return nullptr;
}
