//===- Packer.cpp - Packs weights on the host -----------------------------===//

#include "fpq/Format/Packer.h"

#include "ScaleReader.h"

#include <cstring>

using namespace llvm;
using namespace mlir::fpq;

/// Copies the words of `row` to every `columns`-th word of `panel`.
template <typename Word>
static void scatter(ArrayRef<char> row, char *panel, int64_t columns) {
  for (size_t offset = 0; offset < row.size(); offset += sizeof(Word))
    std::memcpy(panel + offset * columns, &row[offset], sizeof(Word));
}

/// Fills the part `packed`. `readRow` supplies a row of the tensor, as bytes.
static void
fillPanels(const PartLayout &layout, ArrayRef<int64_t> shape, char *packed,
           function_ref<void(int64_t, MutableArrayRef<char>)> readRow) {
  SmallVector<int64_t> sizes = layout.getShape(shape);
  int64_t columns = sizes.pop_back_val();
  int64_t wordBytes = layout.bitWidth / 8;
  int64_t rowBytes = sizes.pop_back_val() * wordBytes;
  int64_t rowsPerMatrix = shape[shape.size() - 2];
  if (rowBytes == 0)
    return;
  auto *scatterWords = wordBytes == 1   ? scatter<uint8_t>
                       : wordBytes == 2 ? scatter<uint16_t>
                                        : scatter<uint32_t>;

  forEachRange(
      product_of(sizes), columns * rowBytes, [&](int64_t begin, int64_t end) {
        std::vector<char> row(rowBytes);
        for (int64_t panel = begin; panel < end; ++panel) {
          int64_t firstRow = panel / sizes.back() * rowsPerMatrix;
          for (int64_t column = 0; column < columns; ++column) {
            int64_t index = panel % sizes.back() * columns + column;
            readRow(firstRow + std::min(index, rowsPerMatrix - 1), row);
            scatterWords(
                row, packed + panel * columns * rowBytes + column * wordBytes,
                columns);
          }
        }
      });
}

void mlir::fpq::pack(const Scheme &scheme, ArrayRef<int64_t> shape,
                     PackedLayout layout, Parts<const char *> plain,
                     Parts<char *> packed) {
  BlockGrid grid(scheme, shape);
  Parts<PartLayout> layouts = getPartLayouts(
      scheme.withoutNesting(), static_cast<int64_t>(shape.size()), layout);

  // Whatever the plain padding holds, the packed padding is zero.
  int64_t rowBits = grid.getRowLength() * scheme.getElement().getBitWidth();
  fillPanels(layouts.data, shape, packed.data,
             [&](int64_t row, MutableArrayRef<char> bytes) {
               fill(bytes, 0);
               std::memcpy(bytes.data(), plain.data + row * grid.getRowBytes(),
                           divideCeil(rowBits, 8));
               if (rowBits % 8 != 0)
                 bytes[rowBits / 8] &= maskTrailingOnes<uint8_t>(rowBits % 8);
             });

  auto packPerBlock = [&](const PartLayout &part, const char *source,
                          char *target) {
    fillPanels(part, shape, target,
               [&](int64_t row, MutableArrayRef<char> bytes) {
                 std::memcpy(bytes.data(),
                             source + grid.getScaleRow(row) * bytes.size(),
                             bytes.size());
               });
  };
  std::vector<float> decoded;
  if (scheme.getNestedRun()) {
    ScaleReader reader(scheme, grid, plain);
    decoded.resize(grid.getScaleRowCount() * grid.getBlocksPerRow());
    for (int64_t row = 0; row < grid.getScaleRowCount(); ++row)
      reader.read(row, decoded.data() + row * grid.getBlocksPerRow());
    plain.scales = reinterpret_cast<const char *>(decoded.data());
  }
  if (scheme.getScale())
    packPerBlock(layouts.scales, plain.scales, packed.scales);
  if (scheme.hasZeroPoints())
    packPerBlock(layouts.zeroPoints, plain.zeroPoints, packed.zeroPoints);
  if (scheme.hasGlobalScale())
    std::copy_n(plain.global, layouts.global.getByteSize(shape), packed.global);
}
