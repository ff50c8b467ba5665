//===- FragmentDecoders.cpp - Words to operand registers ------------------===//

#include "Parts.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;
using NonFinite = FloatFormat::NonFinite;

Expr nvvm::toPair(Expr word, const Element &operand) {
  Type type = getTypeOf(operand, word.getBuilder().getContext());
  return word.make<LLVM::BitcastOp>(VectorType::get(2, type), word);
}

Expr nvvm::toWord(Expr pair) {
  return pair.make<LLVM::BitcastOp>(pair.getBuilder().getI32Type(), pair);
}

Expr nvvm::toWord(Expr low, Expr high) {
  return toWord(low.make<vector::FromElementsOp>(
      VectorType::get(2, low.getType()), ValueRange{low, high}));
}

/// Returns `bits` in every slot.
static uint32_t repeat(uint32_t bits, int64_t slotBits = 16) {
  return bits * (UINT32_MAX / llvm::maxUIntN(slotBits));
}

static Expr toBytes(Expr word) {
  return word.make<LLVM::BitcastOp>(
      VectorType::get(4, word.getBuilder().getI8Type()), word);
}

static Expr shiftLeft(Expr word, int64_t bits) {
  return bits < 0 ? word >> -bits : word << bits;
}

/// Returns each slot's code, from bit `low` up, amid zeros.
static Expr getCodes(ArrayRef<Expr> words, int64_t position, int64_t width,
                     int64_t low, int64_t slotBits = 16) {
  int64_t word = position * width / slotBits, bit = position * width % slotBits;
  int64_t here = std::min(width, slotBits - bit);
  Expr codes = shiftLeft(words[word], low - bit) &
               repeat(llvm::maxUIntN(here) << low, slotBits);
  if (here == width)
    return codes;
  return codes |
         ((words[word + 1] << (low + here)) &
          repeat(llvm::maxUIntN(width - here) << (low + here), slotBits));
}

/// Moves the sign and the other fields into the operand's, whose subnormals
/// then stand for the element's, and multiplies to correct the bias.
static Expr decodeFields(const Element &element, const Element &operand,
                         ArrayRef<Expr> words, int64_t position) {
  const FloatFormat &from = element.getFloatFormat(),
                    &to = operand.getFloatFormat();
  int width = element.getBitWidth();
  int low = to.mantissaBits - from.mantissaBits;
  int gap = to.exponentBits - from.exponentBits;
  uint32_t magnitude = repeat((from.getSignBit() - 1) << low);
  Expr bits;
  if (gap >= width) {
    // One multiplication makes both shifted copies, off the integer ALU. It can
    // start from any bit that is low enough.
    int start = position * width % 8 <= low && 8 % width == 0
                    ? position * width % 8
                    : 0;
    bits = getCodes(words, position, width, start) *
           (((1 << gap) + 1) << (low - start));
    bits = bits & (magnitude | repeat(0x8000));
  } else {
    Expr top = getCodes(words, position, width, 16 - width);
    bits = (top & repeat(0x8000)) | ((top >> gap) & magnitude);
  }
  if (from.nonFinite != NonFinite::None && gap > 0) {
    // Past the largest code a carry comes out, and fills the exponent.
    int carry = low + width - 1;
    Expr over = ((bits & magnitude) +
                 repeat((from.getSignBit() - 1 - from.getMaxCode()) << low)) &
                repeat(1 << carry);
    bits = bits | over * ((1 << gap) - 1);
  }
  return toWord(toPair(bits, operand) * std::ldexp(1.0, to.bias - from.bias));
}

/// `cvt` takes two adjacent codes of one stream, so its results are regrouped.
static Expr decodeByConversion(const Element &element, ArrayRef<Expr> words,
                               int64_t position) {
  int64_t bit = position / 2 * 2 * element.getBitWidth();
  auto convert = [&](int64_t slot) {
    return toWord(
        convertToHalves(element, words[bit / 16] >> (bit % 16 + 16 * slot)));
  };
  return permuteBytes(convert(0), convert(1),
                      words[0].like(position % 2 ? 0x7632 : 0x5410));
}

/// E8M0's code is bf16's exponent, except for 2^-127 and NaN.
static Expr decodePowerOfTwo(const Element &operand, ArrayRef<Expr> words,
                             int64_t position) {
  Expr scales = toPair(getCodes(words, position, 8, 7), operand);
  scales = scales.make<arith::MaxNumFOp>(scales, scales.like(0x1p-127));
  // Only an infinity times zero is NaN.
  return toWord(multiplyAdd(scales, scales.like(0), scales));
}

/// Puts the code in the mantissa of a power of two, and subtracts that.
static Expr decodeInteger(const Element &element, const Element &operand,
                          ArrayRef<Expr> words, int64_t position) {
  int width = element.getBitWidth();
  uint32_t base =
      repeat(operand.encode(std::ldexp(1.0F, operand.getPrecision())));
  uint32_t sign = element.isUnsigned() ? 0 : repeat(1 << (width - 1));
  Expr codes = getCodes(words, position, width, 0);
  // With two constants, a mask and a toggle would stay two instructions.
  Expr biased =
      16 % width == 0
          ? maskAndToggle(words[position * width / 16] >> position * width % 16,
                          repeat(llvm::maxUIntN(width)), base | sign)
          : codes ^ (base | sign);
  Expr values =
      width <= operand.getPrecision()
          ? toPair(biased, operand) - toPair(codes.like(base | sign), operand)
          : toPair((codes & ~sign) | base, operand) -
                toPair((codes & sign) | base, operand);
  return toWord(values * element.getIntegerUnit());
}

/// Looks up the low and the high bytes of four nibbles at a time. Each lookup
/// chooses among eight bytes, and the top bit then between two lookups.
static Expr decodeNibbles(ArrayRef<uint16_t> table, ArrayRef<Expr> words,
                          int64_t position) {
  Expr word = words[position / 4];
  Expr nibbles = permuteBytes(word, word, word.like(0x3120));
  int shift = position % 4 / 2 * 16;
  Expr within = (nibbles & 0x77777777) >> shift;
  Expr between = (((nibbles & 0x88888888) >> 1) | 0x32103210) >> shift;
  auto lookUp = [&](int byte) {
    auto getRun = [&](int first) {
      uint32_t run = 0;
      for (int i = 0; i < 4; ++i)
        run |= uint32_t(table[first + i] >> 8 * byte & 0xFF) << 8 * i;
      return word.like(run);
    };
    return permuteBytes(permuteBytes(getRun(0), getRun(4), within),
                        permuteBytes(getRun(8), getRun(12), within), between);
  };
  return permuteBytes(lookUp(0), lookUp(1),
                      word.like(position % 2 ? 0x7351 : 0x6240));
}

static FragmentDecoder makeTableDecoder(const Element &element,
                                        const Element &operand,
                                        DeviceKernel &kernel) {
  auto table = llvm::map_to_vector(element.getValueTable(), [&](float value) {
    return static_cast<uint16_t>(operand.encode(value));
  });
  if (element.getBitWidth() == 4)
    return [table](ArrayRef<Expr> words, int64_t position) {
      return decodeNibbles(table, words, position);
    };

  Type i16 = kernel.builder.getI16Type();
  Pointer values =
      kernel.addInput(emitTable<uint16_t>(kernel.caller, i16, table));
  return [values, i16, width = element.getBitWidth()](ArrayRef<Expr> words,
                                                      int64_t position) {
    Expr offsets = getCodes(words, position, width, 1);
    return (values + (offsets & 0xFFFF)).load(i16).toInt(32) |
           ((values + (offsets >> 16)).load(i16).toInt(32) << 16);
  };
}

FragmentDecoder nvvm::makePairTableDecoder(const FragmentDecoder &decode,
                                           Pointer table,
                                           DeviceKernel &kernel) {
  constexpr int64_t kEntryBytes = kLanes * 4;
  DeviceKernel::distribute(
      kPairTableBytes / kAlignment, kernel.thread, kernel.threads,
      [&](Expr chunk) {
        Expr entry = chunk / (kEntryBytes / kAlignment);
        Expr pair = decode((entry & 0xF) | (entry >> 4 << 16), 0);
        (table + chunk * kAlignment).storeRun(Exprs(kAlignment / 4, pair));
      });
  Expr own =
      shuffleFrom(getSharedAddress(table) + kernel.lane * 4, kernel.lane);
  return [own](ArrayRef<Expr> words, int64_t position) {
    // With each code in the upper half of a byte, one dot product weighs a
    // register's two codes and adds the table's address.
    constexpr uint32_t kWeights = kEntryBytes / 16 | kEntryBytes << 16;
    Expr codes = (words[position / 4] << (position % 2 ? 0 : 4)) & 0xF0F0F0F0;
    auto kind = NVVM::DotAccumulateType::UNSIGNED;
    Expr address = own.make<NVVM::DotAccumulate4WayOp>(
        own.getType(), toBytes(codes), kind,
        toBytes(own.like(kWeights << position % 4 / 2 * 8)), kind, own);
    return toSharedPointer(address).load(own.getType());
  };
}

FragmentDecoder nvvm::makeDecoder(const Element &element,
                                  const Element &operand, int64_t slotBits,
                                  const Chip &chip, DeviceKernel &kernel) {
  int width = element.getBitWidth();
  auto bind = [&](auto *decode, const auto &...leading) -> FragmentDecoder {
    return [=](ArrayRef<Expr> words, int64_t position) {
      return decode(leading..., words, position);
    };
  };
  // In a byte, E2M1 takes the middle bits.
  if (element == operand)
    return [=](ArrayRef<Expr> words, int64_t position) {
      return getCodes(words, position, width,
                      width == 4 && slotBits == 8 ? 2 : 0, slotBits);
    };
  switch (element.getKind()) {
  case Element::Kind::PowerOfTwo:
    return bind(decodePowerOfTwo, operand);
  case Element::Kind::Float:
    if (operand.getName() == "f16" && width != 6 && chip.converts(element))
      return bind(decodeByConversion, element);
    if (element.getFloatFormat().nonFinite != NonFinite::NanAsNegativeZero)
      return bind(decodeFields, element, operand);
    break;
  case Element::Kind::Integer:
    if (width <= operand.getPrecision() + (element.isUnsigned() ? 0 : 1))
      return bind(decodeInteger, element, operand);
    break;
  case Element::Kind::Codebook:
    break;
  }
  return makeTableDecoder(element, operand, kernel);
}
