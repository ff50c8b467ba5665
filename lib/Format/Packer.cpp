//===- Packer.cpp - Packs weights on the host -----------------------------===//

#include "fpq/Format/Packer.h"

#include "Panels.h"
#include "ScaleReader.h"

#include <cstring>

using namespace llvm;
using namespace mlir::fpq;

static std::vector<float> decodeScales(const Scheme &scheme,
                                       const BlockGrid &grid,
                                       Parts<const char *> parts) {
  ScaleReader reader(scheme, grid, parts);
  std::vector<float> decoded(grid.getScaleRowCount() * grid.getBlocksPerRow());
  for (int64_t row = 0; row < grid.getScaleRowCount(); ++row)
    reader.read(row, decoded.data() + row * grid.getBlocksPerRow());
  return decoded;
}

namespace {
/// What packing and unpacking share.
struct PackedTensor {
  PackedTensor(const Scheme &scheme, ArrayRef<int64_t> shape,
               PackedLayout layout)
      : scheme(scheme), shape(shape), layout(layout), grid(scheme, shape),
        parts(getPartLayouts(scheme.withoutNesting(), shape.size(), layout)) {}

  Panels getDataPanels() const {
    return Panels(scheme, shape, layout, parts.data, layout.getDataMap(scheme),
                  layout.order == PackedLayout::Order::Fragments);
  }
  Panels getBlockPanels(const PartLayout &part) const {
    return Panels(scheme, shape, layout, part, layout.getScaleMap(scheme));
  }

  /// Copies a row without its padding, which stays zero in `target`.
  void copyRow(char *target, const char *source) const {
    int64_t bits = grid.getRowLength() * scheme.getElement().getBitWidth();
    std::memcpy(target, source, divideCeil(bits, 8));
    if (bits % 8 != 0)
      target[bits / 8] &= maskTrailingOnes<uint8_t>(bits % 8);
  }

  /// Calls `move(part, source, target)` for the parts that have an entry for
  /// each block, and copies the global scales.
  void moveScales(
      Parts<const char *> source, Parts<char *> target,
      function_ref<void(const PartLayout &, const char *, char *)> move) const {
    if (scheme.getScale())
      move(parts.scales, source.scales, target.scales);
    if (scheme.hasZeroPoints())
      move(parts.zeroPoints, source.zeroPoints, target.zeroPoints);
    if (scheme.hasGlobalScale())
      std::copy_n(source.global, parts.global.getByteSize(shape),
                  target.global);
  }

  const Scheme &scheme;
  ArrayRef<int64_t> shape;
  PackedLayout layout;
  BlockGrid grid;
  Parts<PartLayout> parts;
};
} // namespace

void mlir::fpq::pack(const Scheme &scheme, ArrayRef<int64_t> shape,
                     PackedLayout layout, Parts<const char *> plain,
                     Parts<char *> packed) {
  PackedTensor tensor(scheme, shape, layout);
  const BlockGrid &grid = tensor.grid;
  tensor.getDataPanels().pack(packed.data, [&](int64_t row, char *bytes) {
    tensor.copyRow(bytes, plain.data + row * grid.getRowBytes());
  });

  std::vector<float> decoded;
  if (scheme.getNestedRun()) {
    decoded = decodeScales(scheme, grid, plain);
    plain.scales = reinterpret_cast<const char *>(decoded.data());
  }
  auto move = [&](const PartLayout &part, const char *source, char *target) {
    int64_t size = grid.getBlocksPerRow() * part.bitWidth / 8;
    tensor.getBlockPanels(part).pack(target, [&](int64_t row, char *bytes) {
      std::memcpy(bytes, source + grid.getScaleRow(row) * size, size);
    });
  };
  tensor.moveScales(plain, packed, move);
}

void mlir::fpq::unpack(const Scheme &scheme, ArrayRef<int64_t> shape,
                       PackedLayout layout, Parts<const char *> packed,
                       Parts<char *> plain) {
  PackedTensor tensor(scheme, shape, layout);
  const BlockGrid &grid = tensor.grid;
  std::fill_n(plain.data, grid.getRowCount() * grid.getRowBytes(), 0);
  tensor.getDataPanels().unpack(
      packed.data, [&](int64_t row, const char *bytes) {
        tensor.copyRow(plain.data + row * grid.getRowBytes(), bytes);
      });

  auto move = [&](const PartLayout &part, const char *source, char *target) {
    int64_t size = grid.getBlocksPerRow() * part.bitWidth / 8;
    std::fill_n(target, grid.getScaleRowCount() * size, 0);
    tensor.getBlockPanels(part).unpack(
        source, [&](int64_t row, const char *bytes) {
          // Each row of a tile has a copy of its scales.
          int64_t scaleRow = grid.getScaleRow(row);
          if (row == 0 || scaleRow != grid.getScaleRow(row - 1))
            std::memcpy(target + scaleRow * size, bytes, size);
        });
  };
  tensor.moveScales(packed, plain, move);
}
