//===- Rows.cpp - Loops over one row of a tensor --------------------------===//

#include "Rows.h"

#include "Vectorized.h"
#include "fpq/Format/Codec.h"

#include "llvm/Support/Endian.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>

using namespace llvm;
using namespace mlir::fpq;

static_assert(endianness::native == endianness::little,
              "parts are little-endian, and are read in place");

/// Calls `body(block, first, length)` for each block. The compiler sees the
/// usual lengths as constants, and makes such a block straight vector code. It
/// must not vectorize across blocks instead, which takes gathers.
template <typename Body>
[[gnu::always_inline]] inline static void
forEachBlock(int64_t rowLength, int64_t blockLength, Body body) {
  int64_t whole = rowLength / blockLength;
  auto run = [&](auto length) FPQ_INLINE {
#pragma clang loop vectorize(disable)
    for (int64_t block = 0; block < whole; ++block)
      body(block, block * length, length);
  };
  if (blockLength == 16)
    run(std::integral_constant<int64_t, 16>());
  else if (blockLength == 32)
    run(std::integral_constant<int64_t, 32>());
  else
    run(blockLength);
  if (int64_t rest = rowLength % blockLength)
    body(whole, whole * blockLength, rest);
}

FPQ_VECTORIZED static uint32_t findMax(ArrayRef<float> values, uint32_t limit) {
  uint32_t max = 0;
  for (float value : values) {
    uint32_t magnitude = f32::toBits(value) & f32::kMagnitudeMask;
    max = std::max(max, magnitude < limit ? magnitude : 0);
  }
  return max;
}

uint32_t mlir::fpq::getMaxMagnitude(ArrayRef<float> values, uint32_t limit) {
  return findMax(values, limit);
}

FPQ_VECTORIZED static void raiseBlocks(const float *__restrict row,
                                       int64_t rowLength, int64_t blockLength,
                                       float *__restrict amax) {
  forEachBlock(rowLength, blockLength,
               [&](int64_t block, int64_t first, auto length) FPQ_INLINE {
                 for (int64_t i = 0; i < length; i += 16)
                   __builtin_prefetch(row + first + i + 512);
                 uint32_t max = f32::toBits(amax[block]);
                 for (int64_t i = 0; i < length; ++i)
                   max = std::max(max, f32::toBits(row[first + i]) &
                                           f32::kMagnitudeMask);
                 amax[block] = f32::fromBits(max);
               });
}

void mlir::fpq::raiseToMaxMagnitudes(ArrayRef<float> row, int64_t blockLength,
                                     float *amax) {
  raiseBlocks(row.data(), row.size(), blockLength, amax);
}

FPQ_VECTORIZED static void
divideBlocks(bool isCodebook, const float *__restrict row, int64_t rowLength,
             int64_t blockLength, const float *scales, float *__restrict result,
             const float *upcoming) {
  forEachBlock(rowLength, blockLength,
               [&](int64_t block, int64_t first, auto length) FPQ_INLINE {
                 for (int64_t i = 0; i < length; i += 16)
                   __builtin_prefetch(upcoming + first + i, /*rw=*/0,
                                      /*locality=*/2);
                 float scale = scales[block];
                 if (isCodebook && std::abs(scale) < kMinCodebookScale)
                   scale = kMinCodebookScale;
                 else if (scale == 0)
                   scale = 1;
                 if (std::isnan(scale))
                   std::fill_n(result + first, int64_t{length},
                               f32::fromBits(f32::kQuietNan));
                 // bitsandbytes multiplies by a reciprocal, except in a short
                 // last block.
                 else if (isCodebook && length == blockLength)
                   for (int64_t i = 0; i < length; ++i)
                     result[first + i] = row[first + i] * (1 / scale);
                 else
                   for (int64_t i = 0; i < length; ++i)
                     result[first + i] = row[first + i] / scale;
               });
}

void mlir::fpq::divideByScales(const Element &element, ArrayRef<float> row,
                               int64_t blockLength, const float *scales,
                               float *result, const float *upcoming) {
  divideBlocks(element.getKind() == Element::Kind::Codebook, row.data(),
               row.size(), blockLength, scales, result, upcoming);
}

/// Writes `count` bytes, each of one code or two.
FPQ_VECTORIZED static void writeBytes(const uint32_t *__restrict codes,
                                      size_t count, int width,
                                      char *__restrict stream) {
  if (width == 8)
    for (size_t i = 0; i < count; ++i)
      stream[i] = static_cast<char>(codes[i]);
  else
    for (size_t i = 0; i < count; ++i) {
      uint64_t pair = support::endian::read64le(codes + 2 * i);
      stream[i] = static_cast<char>(pair | pair >> 28);
    }
}

void mlir::fpq::writeCodes(ArrayRef<uint32_t> codes, int width, char *stream) {
  if (width == 4 || width == 8) {
    size_t count = codes.size() * width / 8;
    writeBytes(codes.data(), count, width, stream);
    codes = codes.drop_front(count * 8 / width);
    stream += count;
  }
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

uint32_t mlir::fpq::readCode(const char *stream, int width, int64_t index) {
  int64_t bit = index * width;
  uint64_t window = 0;
  std::memcpy(&window, stream + bit / 8, divideCeil(bit % 8 + width, 8));
  return (window >> (bit % 8)) & maskTrailingOnes<uint32_t>(width);
}
