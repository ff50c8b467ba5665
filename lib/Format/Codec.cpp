//===- Codec.cpp - Quantization on the host -------------------------------===//

#include "fpq/Format/Codec.h"

#include "BlockGrid.h"

#include "llvm/Support/Endian.h"

#include <cmath>
#include <cstring>

using namespace llvm;
using namespace mlir::fpq;

static_assert(endianness::native == endianness::little,
              "parts are little-endian, and are read in place");

/// Writes `codes` as a little-endian bit stream.
static void writeCodes(ArrayRef<uint32_t> codes, int width, char *stream) {
  uint64_t pending = 0;
  int pendingBits = 0;
  for (uint32_t code : codes) {
    pending |= uint64_t{code} << pendingBits;
    pendingBits += width;
    if (pendingBits >= 32) {
      support::endian::write32le(stream, pending);
      stream += 4;
      pending >>= 32;
      pendingBits -= 32;
    }
  }
  std::memcpy(stream, &pending, divideCeil(pendingBits, 8));
}

static uint32_t readCode(const char *stream, int width, int64_t index) {
  int64_t bit = index * width;
  uint64_t window = 0;
  std::memcpy(&window, stream + bit / 8, divideCeil(bit % 8 + width, 8));
  return (window >> (bit % 8)) & maskTrailingOnes<uint32_t>(width);
}

/// Returns the bits of the largest magnitude below `limit`. As integers, NaN
/// sorts above infinity, and infinity above all else.
static int32_t getMaxMagnitude(ArrayRef<float> values,
                               uint32_t limit = UINT32_MAX) {
  int32_t max = 0;
  for (float value : values) {
    uint32_t magnitude = f32::toBits(value) & f32::kMagnitudeMask;
    max = std::max<int32_t>(max, magnitude < limit ? magnitude : 0);
  }
  return max;
}

namespace {
class Quantizer {
public:
  Quantizer(const Scheme &scheme, ScaleRule rule, ArrayRef<int64_t> shape,
            ArrayRef<float> values, Parts<char *> parts)
      : scheme(scheme), rule(rule), grid(scheme, shape), values(values),
        parts(parts) {}

  void run() {
    if (scheme.hasGlobalScale()) {
      float amax = f32::fromBits(getMaxMagnitude(values, f32::kInfinity));
      global = chooseGlobalScale(scheme, amax);
      std::memcpy(parts.global, &global, sizeof(global));
    }
    if (grid.getBlocksPerRow() == 0)
      return;
    forEachInParallel(grid.getScaleRowCount(),
                      [&](int64_t scaleRow) { quantizeRows(scaleRow); });
  }

private:
  ArrayRef<float> getRow(int64_t row) const {
    return values.slice(row * grid.getRowLength(), grid.getRowLength());
  }

  ArrayRef<float> getBlock(int64_t row, int64_t block) const {
    int64_t length = grid.getBlockLength();
    return getRow(row).drop_front(block * length).take_front(length);
  }

  /// Stores the scales that `rows` share. Returns them decoded.
  std::vector<float> chooseScales(int64_t scaleRow, ArrayRef<int64_t> rows) {
    const Element &scale = *scheme.getScale();
    std::vector<uint32_t> codes(grid.getBlocksPerRow());
    std::vector<float> decoded(codes.size());
    for (int64_t block = 0; block < grid.getBlocksPerRow(); ++block) {
      int32_t amax = 0;
      for (int64_t row : rows)
        amax = std::max(amax, getMaxMagnitude(getBlock(row, block)));
      codes[block] = chooseScale(scheme, rule, f32::fromBits(amax), global);
      decoded[block] = scale.decode(codes[block]) * global;
    }
    writeCodes(codes, scale.getBitWidth(),
               parts.scales + scaleRow * grid.getBlocksPerRow() *
                                  (scale.getBitWidth() / 8));
    return decoded;
  }

  void divideByScale(ArrayRef<float> block, float scale, float *result) const {
    if (std::isnan(scale)) {
      std::fill_n(result, block.size(), f32::fromBits(f32::kQuietNan));
      return;
    }
    // bitsandbytes multiplies by a reciprocal, except in a short last block.
    if (scheme.getElement().getKind() == Element::Kind::Codebook) {
      scale = std::max(scale, kMinCodebookScale);
      if (static_cast<int64_t>(block.size()) == grid.getBlockLength()) {
        transform(block, result, [r = 1 / scale](float x) { return x * r; });
        return;
      }
    }
    transform(block, result,
              [s = scale == 0 ? 1 : scale](float x) { return x / s; });
  }

  void quantizeRows(int64_t scaleRow) {
    SmallVector<int64_t> rows = grid.getRows(scaleRow);
    std::vector<float> scales;
    if (scheme.getScale())
      scales = chooseScales(scaleRow, rows);

    std::vector<float> scaled(grid.getRowLength());
    std::vector<uint32_t> codes(grid.getRowLength());
    for (int64_t row : rows) {
      for (int64_t block = 0, e = scales.size(); block < e; ++block)
        divideByScale(getBlock(row, block), scales[block],
                      scaled.data() + block * grid.getBlockLength());
      scheme.getElement().encode(
          scales.empty() ? getRow(row) : ArrayRef(scaled), codes);
      char *stream = parts.data + row * grid.getRowBytes();
      std::memset(stream, 0, grid.getRowBytes());
      writeCodes(codes, scheme.getElement().getBitWidth(), stream);
    }
  }

  const Scheme &scheme;
  ScaleRule rule;
  BlockGrid grid;
  ArrayRef<float> values;
  Parts<char *> parts;
  float global = 1;
};
} // namespace

void mlir::fpq::quantize(const Scheme &scheme, ScaleRule rule,
                         ArrayRef<int64_t> shape, ArrayRef<float> values,
                         Parts<char *> parts) {
  Quantizer(scheme, rule, shape, values, parts).run();
}

void mlir::fpq::dequantize(const Scheme &scheme, ArrayRef<int64_t> shape,
                           Parts<const char *> parts,
                           MutableArrayRef<float> values) {
  if (values.empty())
    return;
  BlockGrid grid(scheme, shape);
  const Element &element = scheme.getElement();
  const Element *scale = scheme.getScale();
  float global = 1;
  if (scheme.hasGlobalScale())
    std::memcpy(&global, parts.global, sizeof(global));

  forEachInParallel(grid.getRowCount(), [&](int64_t row) {
    const char *stream = parts.data + row * grid.getRowBytes();
    int64_t firstScale = grid.getScaleRow(row) * grid.getBlocksPerRow();
    for (int64_t i = 0; i < grid.getRowLength(); ++i) {
      float value = element.decode(readCode(stream, element.getBitWidth(), i));
      if (scale) {
        uint32_t code = readCode(parts.scales, scale->getBitWidth(),
                                 firstScale + i / grid.getBlockLength());
        value *= scale->decode(code) * global;
      }
      values[row * grid.getRowLength() + i] = value;
    }
  });
}
