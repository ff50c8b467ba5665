//===- Dequantize.cpp - The host decoder ----------------------------------===//

#include "Rows.h"
#include "ScaleReader.h"
#include "fpq/Format/Codec.h"

using namespace llvm;

void mlir::fpq::dequantize(const Scheme &scheme, ArrayRef<int64_t> shape,
                           Parts<const char *> parts,
                           MutableArrayRef<float> values) {
  if (values.empty())
    return;
  BlockGrid grid(scheme, shape);
  const Element &element = scheme.getElement();
  bool hasZeroPoints = scheme.hasZeroPoints();
  std::optional<ScaleReader> reader;
  if (scheme.getScale())
    reader.emplace(scheme, grid, parts);

  forEachRange(
      grid.getRowCount(), grid.getRowLength(), [&](int64_t begin, int64_t end) {
        std::vector<float> scales(reader ? grid.getBlocksPerRow() : 0);
        std::vector<float> offsets(scheme.hasOffsets() ? scales.size() : 0);
        for (int64_t row = begin; row < end; ++row) {
          const char *stream = parts.data + row * grid.getRowBytes();
          int64_t scaleRow = grid.getScaleRow(row);
          if (reader)
            reader->read(scaleRow, scales.data());
          if (!offsets.empty())
            reader->readOffsets(scaleRow, offsets.data());
          for (int64_t i = 0; i < grid.getRowLength(); ++i) {
            int64_t block = i / grid.getBlockLength();
            float value =
                element.decode(readCode(stream, element.getBitWidth(), i));
            if (hasZeroPoints)
              value -= static_cast<float>(
                  readCode(parts.zeroPoints, 8,
                           scaleRow * grid.getBlocksPerRow() + block));
            value = reader ? value * scales[block] : value;
            values[row * grid.getRowLength() + i] =
                offsets.empty() ? value : value + offsets[block];
          }
        }
      });
}
