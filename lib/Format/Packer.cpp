//===- Packer.cpp - Packs weights on the host -----------------------------===//

#include "fpq/Format/Packer.h"

#include "BlockGrid.h"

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

  forEachInParallel(product_of(sizes), [&](int64_t panel) {
    int64_t firstRow = panel / sizes.back() * rowsPerMatrix;
    std::vector<char> row(rowBytes);
    for (int64_t column = 0; column < columns; ++column) {
      int64_t index = panel % sizes.back() * columns + column;
      readRow(firstRow + std::min(index, rowsPerMatrix - 1), row);
      scatterWords(row,
                   packed + panel * columns * rowBytes + column * wordBytes,
                   columns);
    }
  });
}

void mlir::fpq::pack(const Scheme &scheme, ArrayRef<int64_t> shape,
                     PackedLayout layout, Parts<const char *> plain,
                     Parts<char *> packed) {
  BlockGrid grid(scheme, shape);
  Parts<PartLayout> layouts =
      getPartLayouts(scheme, static_cast<int64_t>(shape.size()), layout);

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
  if (scheme.getScale())
    fillPanels(layouts.scales, shape, packed.scales,
               [&](int64_t row, MutableArrayRef<char> bytes) {
                 std::memcpy(bytes.data(),
                             plain.scales +
                                 grid.getScaleRow(row) * bytes.size(),
                             bytes.size());
               });
  if (scheme.hasGlobalScale())
    std::memcpy(packed.global, plain.global, sizeof(float));
}
