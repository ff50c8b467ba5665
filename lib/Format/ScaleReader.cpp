//===- ScaleReader.cpp - Decodes a tensor's stored scales -----------------===//

#include "ScaleReader.h"

#include "Rows.h"

using namespace mlir::fpq;

static float readFloat(const char *part, int64_t index) {
  return f32::fromBits(readCode(part, 32, index));
}

static void lookUpScales(const float *table, const uint8_t *codes,
                         int64_t count, float global, bool divides,
                         float *__restrict scales) {
  for (int64_t i = 0; i < count; ++i)
    scales[i] = divides ? table[codes[i]] / global : table[codes[i]] * global;
}

ScaleReader::ScaleReader(const Scheme &scheme, const BlockGrid &grid,
                         Parts<const char *> parts)
    : scheme(scheme), grid(grid), parts(parts) {
  if (scheme.getScale()->getBitWidth() == 8)
    table = scheme.getScale()->getValueTable();
}

float ScaleReader::getGlobal(int64_t scaleRow) const {
  if (!scheme.hasGlobalScale())
    return 1;
  return readFloat(parts.global,
                   scheme.hasGlobalPerMatrix() ? grid.getMatrix(scaleRow) : 0);
}

void ScaleReader::readLevels(const char *codes, const char *factors,
                             int64_t scaleRow, float *values) const {
  const Element &type = *scheme.getScale();
  const Element &outer = scheme.getLevels().back().type;
  int64_t count = grid.getBlocksPerRow();
  int64_t run =
      std::max<int64_t>(scheme.getSuperBlockSize() / grid.getBlockLength(), 1);
  int64_t firstRun = scaleRow * llvm::divideCeilSigned(count, run);
  for (int64_t i = 0; i < count; ++i) {
    values[i] =
        type.decode(readCode(codes, type.getBitWidth(), firstRun * run + i));
    if (scheme.getSuperBlockSize())
      values[i] *= outer.decode(
          readCode(factors, outer.getBitWidth(), firstRun + i / run));
  }
}

void ScaleReader::readOffsets(int64_t scaleRow, float *offsets) const {
  readLevels(parts.offsets, parts.superOffsets, scaleRow, offsets);
}

void ScaleReader::read(int64_t scaleRow, float *scales) const {
  if (scheme.getSuperBlockSize())
    return readLevels(parts.scales, parts.superScales, scaleRow, scales);
  int64_t count = grid.getBlocksPerRow();
  int64_t first = scaleRow * count;
  const auto *bytes = reinterpret_cast<const uint8_t *>(parts.scales) + first;
  float global = getGlobal(scaleRow);
  if (int64_t run = scheme.getNestedRun())
    for (int64_t i = 0; i < count; ++i)
      scales[i] = readFloat(parts.nestedMap, bytes[i]) *
                      readFloat(parts.nestedScales, (first + i) / run) +
                  readFloat(parts.nestedOffset, 0);
  else if (!table.empty())
    lookUpScales(table.data(), bytes, count, global, scheme.hasGlobalDivisor(),
                 scales);
  else
    for (int64_t i = 0; i < count; ++i)
      scales[i] = decode(
          readCode(parts.scales, scheme.getScale()->getBitWidth(), first + i),
          global);
}
