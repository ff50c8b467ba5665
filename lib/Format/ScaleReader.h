//===- ScaleReader.h - Decodes a tensor's stored scales ---------*- C++ -*-===//

#ifndef FPQ_LIB_FORMAT_SCALEREADER_H
#define FPQ_LIB_FORMAT_SCALEREADER_H

#include "BlockGrid.h"

namespace mlir::fpq {

/// Gives what a block's elements are multiplied by, through every level.
class ScaleReader {
public:
  /// The scheme must have scales.
  ScaleReader(const Scheme &scheme, const BlockGrid &grid,
              Parts<const char *> parts);

  /// Returns the global scale over a row of scales, or 1.
  float getGlobal(int64_t scaleRow) const;
  float decode(uint32_t code, float global) const {
    return scheme.applyGlobal(
        table.empty() ? scheme.getScale()->decode(code) : table[code], global);
  }
  /// Writes the scale of each block in a row of scales.
  void read(int64_t scaleRow, float *scales) const;
  /// Writes the offset of each, for a scheme that has them.
  void readOffsets(int64_t scaleRow, float *offsets) const;

private:
  /// Decodes a row of `codes`, times the `factors` of any super-blocks.
  void readLevels(const char *codes, const char *factors, int64_t scaleRow,
                  float *values) const;

  const Scheme &scheme;
  const BlockGrid &grid;
  Parts<const char *> parts;
  /// The value of each code, if the scales have 8 bits.
  std::vector<float> table;
};

} // namespace mlir::fpq

#endif // FPQ_LIB_FORMAT_SCALEREADER_H
