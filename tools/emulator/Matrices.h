//===- Matrices.h - What matrix instructions share --------------*- C++ -*-===//

#ifndef FPQ_TOOLS_EMULATOR_MATRICES_H
#define FPQ_TOOLS_EMULATOR_MATRICES_H

#include "Block.h"

namespace ptx {

/// An operand of a matrix instruction, as rows along K.
struct Matrix {
  Matrix(size_t rows, size_t depth) : depth(depth), values(rows * depth) {}
  double &at(size_t row, size_t k) { return values[row * depth + k]; }
  const double *getRow(size_t row) const { return &values[row * depth]; }

  size_t depth;
  std::vector<double> values;
};

/// What a descriptor says of a K-major matrix in shared memory.
struct SharedLayout {
  SharedLayout(uint64_t descriptor, uint32_t swizzleBytes)
      : start(getField(descriptor, 0, 14) << 4),
        leadingOffset(getField(descriptor, 16, 14) << 4),
        strideOffset(getField(descriptor, 32, 14) << 4),
        swizzleBytes(swizzleBytes) {
    require(swizzleBytes == 0 || getField(descriptor, 49, 3) == 0,
            "a swizzle has a base offset");
  }

  /// Returns the `index`-th 16 bytes of a row.
  const uint8_t *readChunk(Warp &warp, Block &block, uint32_t row,
                           uint32_t index) const;
  /// Reads 32 bytes of each row, as `depth` elements. Where they do not fill a
  /// chunk, its end is padding.
  Matrix read(Warp &warp, Block &block, uint32_t firstRow, uint32_t rows,
              Type type, uint32_t depth) const;

  uint32_t start, leadingOffset, strideOffset, swizzleBytes;
};

/// Decodes the low byte of `bits`. A scale's top bit is no sign: E4M3 ignores
/// it.
inline double decodeScale(Type type, uint64_t bits) {
  return type.decode(getField(bits, 0, type.kind == 'e' ? 8 : 7));
}

/// Returns `sum` plus the products, as the bits of an f32. Tensor cores align
/// the addends to the largest, keep `fractionBits` of each, and truncate.
uint32_t accumulate(double sum, const double *a, const double *b, size_t depth,
                    int fractionBits = 25);

} // namespace ptx

#endif // FPQ_TOOLS_EMULATOR_MATRICES_H
