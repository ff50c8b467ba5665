//===- Packer.cpp - Packs weights on the host -----------------------------===//

#include "fpq/Format/Packer.h"

#include "Panels.h"
#include "Rows.h"
#include "ScaleReader.h"
#include "fpq/Format/BitPlanes.h"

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
/// A part with an entry for each block or super-block.
struct ScaleRows {
  Panels panels;
  /// The size of a plain row.
  int64_t bytes;
  /// If such a row is a bit stream, the width of its fields. Otherwise 0.
  int fieldBits;
};

/// What packing and unpacking share.
struct PackedTensor {
  PackedTensor(const Scheme &scheme, ArrayRef<int64_t> shape,
               PackedLayout layout)
      : scheme(scheme.withoutNesting()), shape(shape), layout(layout),
        grid(scheme, shape),
        parts(getPartLayouts(this->scheme, shape.size(), layout)),
        planes(scheme.getElement().getBitWidth()) {}

  Panels getDataPanels() const {
    return Panels(scheme, shape, layout, parts.data, layout.getDataMap(scheme),
                  layout.order == PackedLayout::Order::Fragments);
  }
  Panels getBlockPanels(const PartLayout &part) const {
    return Panels(scheme, shape, layout, part,
                  layout.getScaleMap(part.blockLength));
  }

  /// Copies a row without its padding, which stays zero in `target`.
  void copyRow(char *target, const char *source) const {
    int64_t bits = grid.getRowLength() * scheme.getElement().getBitWidth();
    std::memcpy(target, source, divideCeil(bits, 8));
    if (bits % 8 != 0)
      target[bits / 8] &= maskTrailingOnes<uint8_t>(bits % 8);
  }

  bool hasPlanes() const { return layout.order == PackedLayout::Order::Planes; }
  /// Returns the size of a row of data with its padding.
  size_t getPaddedRowBytes() const {
    return alignTo(grid.getRowLength(), layout.step) *
           scheme.getElement().getBitWidth() / 8;
  }

  /// Calls `move(rows, source, target)` for the parts that have an entry for
  /// each block, and copies the global scales.
  void moveScales(
      Parts<const char *> source, Parts<char *> target,
      function_ref<void(const ScaleRows &, const char *, char *)> move) const {
    auto plain = getPartLayouts(scheme, shape.size()).toList(scheme);
    for (size_t i : Parts<char *>::getPerBlockPositions(scheme)) {
      PartLayout part = parts.toList(scheme)[i];
      bool isStream = scheme.getSuperBlockSize() && part.bitWidth == 8;
      move({getBlockPanels(part),
            plain[i].getShape(shape).back() * part.bitWidth / 8,
            isStream ? scheme.getScale()->getBitWidth() : 0},
           source.toList(scheme)[i], target.toList(scheme)[i]);
    }
    if (scheme.hasGlobalScale())
      std::copy_n(source.global, parts.global.getByteSize(shape),
                  target.global);
  }

  Scheme scheme;
  ArrayRef<int64_t> shape;
  PackedLayout layout;
  BlockGrid grid;
  Parts<PartLayout> parts;
  BitPlanes planes;
};
} // namespace

void mlir::fpq::pack(const Scheme &scheme, ArrayRef<int64_t> shape,
                     PackedLayout layout, Parts<const char *> plain,
                     Parts<char *> packed) {
  PackedTensor tensor(scheme, shape, layout);
  const BlockGrid &grid = tensor.grid;
  tensor.getDataPanels().pack(packed.data, [&](int64_t row, char *bytes) {
    tensor.copyRow(bytes, plain.data + row * grid.getRowBytes());
    if (tensor.hasPlanes())
      tensor.planes.split({bytes, tensor.getPaddedRowBytes()});
  });

  std::vector<float> decoded;
  if (scheme.getNestedRun()) {
    decoded = decodeScales(scheme, grid, plain);
    plain.scales = reinterpret_cast<const char *>(decoded.data());
  }
  auto move = [&](const ScaleRows &rows, const char *source, char *target) {
    rows.panels.pack(target, [&](int64_t row, char *bytes) {
      const char *first = source + grid.getScaleRow(row) * rows.bytes;
      if (rows.fieldBits == 0)
        std::memcpy(bytes, first, rows.bytes);
      else
        for (int64_t i : seq(grid.getBlocksPerRow()))
          bytes[i] = static_cast<char>(readCode(first, rows.fieldBits, i));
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
        std::vector<char> joined;
        if (tensor.hasPlanes()) {
          joined.assign(bytes, bytes + tensor.getPaddedRowBytes());
          tensor.planes.join(joined);
          bytes = joined.data();
        }
        tensor.copyRow(plain.data + row * grid.getRowBytes(), bytes);
      });

  auto move = [&](const ScaleRows &rows, const char *source, char *target) {
    std::fill_n(target, grid.getScaleRowCount() * rows.bytes, 0);
    rows.panels.unpack(source, [&](int64_t row, const char *bytes) {
      // Each row of a tile has a copy of its scales.
      int64_t scaleRow = grid.getScaleRow(row);
      if (row > 0 && scaleRow == grid.getScaleRow(row - 1))
        return;
      char *first = target + scaleRow * rows.bytes;
      if (rows.fieldBits == 0) {
        std::memcpy(first, bytes, rows.bytes);
        return;
      }
      std::vector<uint32_t> codes(grid.getBlocksPerRow());
      for (auto [i, code] : enumerate(codes))
        code = bytes[i] & maskTrailingOnes<uint32_t>(rows.fieldBits);
      writeCodes(codes, rows.fieldBits, first);
    });
  };
  tensor.moveScales(packed, plain, move);
}
