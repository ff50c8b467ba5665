//===- StagedRows.cpp - Rows as tensor-core operands ----------------------===//

#include "StagedRows.h"

#include "../Parts/Parts.h"
#include "fpq/Builder/Codec.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;

static constexpr int64_t kChunkLength = 8;
/// A thread loads so many chunks before it stores one.
static constexpr int64_t kChunksInFlight = 4;

Exprs nvvm::splitIntoTerms(Expr first, Expr second, int64_t count) {
  Exprs terms;
  for (int64_t term = 0; term < count; ++term) {
    terms.push_back(permuteBytes(first.asInt(32), second.asInt(32),
                                 first.asInt(32).like(0x7632)));
    for (Expr *rest : {&first, &second})
      *rest = *rest - (rest->asInt(32) & 0xFFFF0000).asF32();
  }
  return terms;
}

/// Returns a bound on the significant bits of a decoded element.
static int countDecodedBits(const Scheme &scheme) {
  constexpr int kAll = f32::kMantissaBits + 1;
  auto count = [](const Element &element) {
    if (element.getKind() == Element::Kind::PowerOfTwo)
      return 0;
    return element.getBitWidth() > 8 ? element.getFloatFormat().mantissaBits + 1
                                     : countSignificantBits(element);
  };
  if (scheme.hasGlobalScale() || !scheme.hasPlainScales())
    return kAll;
  return std::min(count(scheme.getElement()) +
                      (scheme.getScale() ? count(*scheme.getScale()) : 0),
                  kAll);
}

RowFormat::RowFormat(Value tensor, const Element &operand)
    : operand(operand),
      terms(operand.getName() == "f16"
                ? 1
                : llvm::divideCeil(countDecodedBits(getSchemeOf(tensor)), 8)),
      paddedLength(
          llvm::alignTo(getLogicalType(tensor).getShape().back(), 16)) {}

StagedRows::StagedRows(DeviceKernel &kernel, Value tensor,
                       const RowFormat &format, Pointer memory, int64_t rows)
    : format(format), kernel(kernel),
      stored(kernel, tensor, /*broadcastsScales=*/true), memory(memory),
      rows(rows) {}

Pointer StagedRows::locate(int64_t term, Expr row, Expr column) const {
  return memory + (row * format.getRowBytes() + column * 2) +
         term * rows * format.getRowBytes();
}

Exprs StagedRows::loadWords(ArrayRef<Expr> indices, Expr column) const {
  int64_t bytes = stored.scheme.getElement().getBitWidth();
  int64_t rowBytes = llvm::divideCeilSigned(stored.length * bytes, 8);
  Pointer row = stored.parts.data.getRow(indices);
  // No piece straddles the row's end. One past it stands for the last.
  int64_t piece =
      std::gcd(std::gcd(bytes, rowBytes), stored.parts.data.alignment);
  int64_t unit = std::min<int64_t>(piece, 4);
  Exprs words(llvm::divideCeil(bytes, 4), column.like(0));
  for (int64_t first = 0; first < bytes; first += piece) {
    Exprs units =
        (row + min(column / kChunkLength * bytes + first, rowBytes - piece))
            .loadRun(kernel.builder.getIntegerType(8 * unit), piece / unit);
    for (auto [i, bits] : llvm::enumerate(units)) {
      int64_t byte = first + i * unit;
      words[byte / 4] = words[byte / 4] | bits.toInt(32) << byte % 4 * 8;
    }
  }
  return words;
}

Exprs StagedRows::decode(ArrayRef<Expr> words, ArrayRef<Expr> indices,
                         Expr column) const {
  const Scheme &scheme = stored.scheme;
  const Element &element = scheme.getElement();
  ImplicitLocOpBuilder &builder = kernel.builder;
  int width = element.getBitWidth();
  Expr scale, zeroPoint;
  auto loadScale = [&](Expr at) {
    Expr block = min(at / stored.blockLength, stored.blocks - 1);
    int bits = stored.areScalesDecoded ? 32 : scheme.getScale()->getBitWidth();
    Expr code = (stored.parts.scales.getRow(indices) + block * (bits / 8))
                    .load(builder.getIntegerType(bits));
    Pointer global = stored.parts.global.start;
    scale = stored.areScalesDecoded
                ? code.asF32()
                : emitDecodeScale(scheme, code,
                                  global.getAddress()
                                      ? global.load(builder.getF32Type())
                                      : Expr());
    if (scheme.hasZeroPoints())
      zeroPoint = (stored.parts.zeroPoints.getRow(indices) + block)
                      .load(builder.getI8Type())
                      .toF32();
  };

  Exprs values;
  for (int64_t i = 0; i < kChunkLength; ++i) {
    if (scheme.getScale() &&
        (i == 0 ||
         (stored.blocks > 1 && stored.blockLength % kChunkLength != 0)))
      loadScale(column + i);
    int64_t word = i * width / 32, bit = i * width % 32;
    Expr code = words[word] >> bit;
    if (bit + width > 32)
      code = code | words[word + 1] << (32 - bit);
    Expr value = emitDecode(element, code);
    value = zeroPoint ? value - zeroPoint : value;
    values.push_back(scale ? value * scale : value);
  }
  return values;
}

SmallVector<Exprs, 3> StagedRows::loadTerms(ArrayRef<Expr> indices,
                                            Expr column) const {
  Exprs words = loadWords(indices, column);
  bool isPadded = stored.length != format.paddedLength;
  if (stored.scheme.getElement() == format.operand &&
      !stored.scheme.getScale()) {
    for (auto [i, word] : llvm::enumerate(words))
      if (isPadded)
        word = select(column + (2 * i + 1) < stored.length, word,
                      select(column + 2 * i < stored.length, word & 0xFFFF, 0));
    return {words};
  }
  Exprs values = decode(words, indices, column);
  for (auto [i, value] : llvm::enumerate(values))
    if (isPadded)
      value = select(column + i < stored.length, value, 0);
  SmallVector<Exprs, 3> terms(format.terms);
  for (int64_t i = 0; i < kChunkLength; i += 2)
    for (auto [term, word] : llvm::zip_equal(
             terms, splitIntoTerms(values[i], values[i + 1], format.terms)))
      term.push_back(word);
  return terms;
}

void StagedRows::stage(Expr count, function_ref<Exprs(Expr)> getIndices) const {
  int64_t perRow = format.paddedLength / kChunkLength, chunks = rows * perRow;
  int64_t batch =
      std::min(llvm::divideCeilSigned(chunks, kernel.threads), kChunksInFlight);
  emitLoop(0, kernel.getInt(chunks), batch * kernel.threads, [&](Expr first) {
    auto getChunk = [&](int64_t i) {
      return first + kernel.thread + i * kernel.threads;
    };
    SmallVector<SmallVector<Exprs, 3>, kChunksInFlight> loaded;
    for (int64_t i = 0; i < batch; ++i)
      loaded.push_back(
          loadTerms(getIndices(min(getChunk(i) / perRow, count - 1)),
                    getChunk(i) % perRow * kChunkLength));
    for (int64_t i = 0; i < batch; ++i)
      emitIf(getChunk(i) < chunks, [&] {
        Expr row = getChunk(i) / perRow;
        for (auto [term, words] : llvm::enumerate(loaded[i]))
          locate(term, row, getChunk(i) % perRow * kChunkLength)
              .storeRun(llvm::map_to_vector(words, [&](Expr word) {
                return select(row < count, word, 0);
              }));
      });
  });
}
