//===- BytewiseDecoders.cpp - Floats, a byte at a time --------------------===//
//
// A vector of 8 lanes or fewer does not hold a table of sixteen f32, but it
// looks up four times as many bytes at once. So these decoders find each byte
// of the values by itself, and then interleave the bytes.
//
//===----------------------------------------------------------------------===//

#include "Parts.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

using ByteTable = SmallVector<int8_t, 16>;

/// Byte shuffles are fast only within runs of this length.
static constexpr int64_t kRunBytes = 16;

/// Alternates the elements of one `half` of each run of `a` and of `b`.
static Expr interleaveRuns(Expr a, Expr b, int64_t half) {
  int64_t run = kRunBytes * 8 / a.getBitWidth();
  return shuffleTwo(
      a, b, llvm::map_to_vector(llvm::seq(a.getLanes()), [&](int64_t i) {
        return i % 2 * a.getLanes() + i - i % run + half * run / 2 +
               i % run / 2;
      }));
}

/// Reorders the codes of `words`, so that `joinBytes` leaves each in the lane
/// that it came from.
static Expr gatherCodes(Expr words, size_t bytesPerValue) {
  Expr codes = words.asInt(8);
  auto getSource = [&](int64_t place) {
    int64_t i = place % kRunBytes;
    return place - i +
           (bytesPerValue == 2 ? i / 8 * 2 + i % 8 / 2 * 4 + i % 2
                               : i % 4 * 4 + i / 4);
  };
  return codes
      .shuffle(llvm::map_to_vector(llvm::seq(codes.getLanes()), getSource))
      .asInt(32);
}

/// Returns one of the four vectors of f32 that have these top two or four
/// `bytes`, from the lowest.
static Expr joinBytes(ArrayRef<Expr> bytes, int64_t index) {
  auto getHalves = [&](size_t first) {
    return interleaveRuns(bytes[first], bytes[first + 1], index / 2).asInt(16);
  };
  if (bytes.size() == 4)
    return interleaveRuns(getHalves(0), getHalves(2), index % 2).asF32();
  Expr pairs = getHalves(0).asInt(32);
  return (index % 2 == 0 ? pairs << 16 : pairs & 0xFFFF0000).asF32();
}

static Expr lookUpBytes(const InstructionSet &isa, ArrayRef<int8_t> table,
                        Expr indices) {
  indices = indices.asInt(8);
  Expr values = repeatTable(indices.getBuilder(), indices.getElementType(),
                            table, indices.getLanes());
  return emitIntrinsic(isa.lookUpBytes, values.getType(), {values, indices});
}

static int8_t getByte(float value, int byte) {
  return static_cast<int8_t>(f32::toBits(value) >> (8 * byte));
}

namespace {
/// For any element of four bits.
class NibbleTablesDecoder : public ElementDecoder {
public:
  NibbleTablesDecoder(const Element &element, const InstructionSet &isa)
      : ElementDecoder(32, /*groupLength=*/8), isa(isa) {
    std::vector<float> values = element.getValueTable();
    bool fitsBF16 = llvm::all_of(
        values, [](float value) { return (f32::toBits(value) & 0xFFFF) == 0; });
    for (int byte = fitsBF16 ? 2 : 0; byte < 4; ++byte)
      tables.push_back(llvm::map_to_vector<16>(
          values, [&](float value) { return getByte(value, byte); }));
  }

  Expr decode(ArrayRef<Expr> words, int64_t index) const override {
    Expr nibbles =
        (gatherCodes(words.front(), tables.size()) >> (index / 4 * 4)) &
        0x0F0F0F0F;
    return joinBytes(llvm::map_to_vector(tables,
                                         [&](const ByteTable &table) {
                                           return lookUpBytes(isa, table,
                                                              nibbles);
                                         }),
                     index % 4);
  }
  int64_t getSourcePosition(int64_t position) const override {
    return position % 4 * 2 + position / 4;
  }

private:
  const InstructionSet &isa;
  /// One for each byte of the values that is not always zero.
  SmallVector<ByteTable, 4> tables;
};

/// Each nibble of a normal E4M3 code gives one byte of its bf16. The other
/// codes are the least magnitudes and the greatest, which are neighbours modulo
/// 128, so one more lookup finds the bits to flip for them.
class E4M3TablesDecoder : public ElementDecoder {
public:
  E4M3TablesDecoder(const Element &element, const InstructionSet &isa)
      : ElementDecoder(32, /*groupLength=*/4), isa(isa) {
    for (uint32_t nibble = 0; nibble < 16; ++nibble)
      highBytes.push_back(getByte(element.decode(nibble << 4 | 8), 3));
    for (uint32_t index = 0; index < 16; ++index) {
      uint32_t code = (index - 1) % 128;
      float value = element.decode(code);
      lowFlips.push_back(static_cast<int8_t>(getByte(value, 2) ^ code << 4));
      highFlips.push_back(
          static_cast<int8_t>(getByte(value, 3) ^ highBytes[code >> 4]));
    }
  }

  Expr decode(ArrayRef<Expr> words, int64_t index) const override {
    Expr codes = gatherCodes(words.front(), /*bytesPerValue=*/2);
    // x86 gives zero for an index whose top bit is set.
    Expr special = ((codes.asInt(8) + 1) & 0x7F) + 0x70;
    Expr low = ((codes << 4) & 0xF0F0F0F0).asInt(8);
    Expr high = lookUpBytes(isa, highBytes, (codes >> 4) & 0x0F0F0F0F);
    return joinBytes({low ^ lookUpBytes(isa, lowFlips, special),
                      high ^ lookUpBytes(isa, highFlips, special)},
                     index);
  }

private:
  const InstructionSet &isa;
  ByteTable highBytes, lowFlips, highFlips;
};
} // namespace

std::unique_ptr<ElementDecoder>
cpu::makeBytewiseDecoder(const Element &element, const InstructionSet &isa) {
  if (isa.lookUpBytes.empty() || isa.lanes >= 16)
    return nullptr;
  if (element.getBitWidth() == 4)
    return std::make_unique<NibbleTablesDecoder>(element, isa);
  // Elsewhere, the conversion from f16 is the faster.
  if (element.getName() == "f8E4M3FN" &&
      isa.architecture == llvm::Triple::x86_64)
    return std::make_unique<E4M3TablesDecoder>(element, isa);
  return nullptr;
}
