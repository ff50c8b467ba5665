//===- Packer.cpp - Packs weights on the host -----------------------------===//

#include "fpq/Format/Packer.h"

#include "Rows.h"
#include "ScaleReader.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include <cstring>

using namespace llvm;
using namespace mlir::fpq;

/// Copies the i-th entry of `line` to entry `places[i]` of `target`.
template <typename Entry>
static void scatter(const char *line, ArrayRef<int64_t> places, char *target) {
  for (auto [i, place] : enumerate(places))
    std::memcpy(target + place * sizeof(Entry), line + i * sizeof(Entry),
                sizeof(Entry));
}

namespace {
class Packer {
public:
  /// Writes the bytes of a row of the tensor, into zeros.
  using ReadRow = function_ref<void(int64_t, char *)>;
  /// Turns a panel's rows into its owners' entries.
  using Deal = function_ref<std::vector<char>(const std::vector<char> &)>;

  Packer(ArrayRef<int64_t> shape, PackedLayout layout)
      : shape(shape), layout(layout) {}

  /// Fills `packed`, whose entries `map` places.
  void fill(const PartLayout &part, const IndexMap &map, char *packed,
            ReadRow readRow, Deal deal = nullptr) const {
    SmallVector<int64_t> sizes = part.getShape(shape);
    int64_t minorSize = sizes.pop_back_val();
    int64_t entryBytes = part.bitWidth / 8;
    int64_t panelBytes = sizes.pop_back_val() * minorSize * entryBytes;
    int64_t lines = deal ? layout.getOwners() : layout.columns;
    auto locate = [&](int64_t line, int64_t index) {
      auto place = map.apply({line, index});
      return (place[0] * minorSize) + place[1];
    };
    auto places =
        map_to_vector(seq(panelBytes / entryBytes / lines),
                      [&](int64_t index) { return locate(0, index); });
    auto *scatterLine = entryBytes == 1   ? scatter<uint8_t>
                        : entryBytes == 2 ? scatter<uint16_t>
                                          : scatter<uint32_t>;
    forEachRange(
        product_of(sizes), panelBytes, [&](int64_t begin, int64_t end) {
          for (int64_t panel = begin; panel < end && panelBytes > 0; ++panel) {
            std::vector<char> bytes =
                readPanel(panel / sizes.back(), panel % sizes.back(),
                          panelBytes, readRow);
            if (deal)
              bytes = deal(bytes);
            for (int64_t line = 0; line < lines; ++line)
              scatterLine(&bytes[line * (panelBytes / lines)], places,
                          packed + panel * panelBytes +
                              locate(line, 0) * entryBytes);
          }
        });
  }

private:
  std::vector<char> readPanel(int64_t matrix, int64_t panel, int64_t size,
                              ReadRow readRow) const {
    int64_t rows = shape[shape.size() - 2];
    std::vector<char> bytes(size);
    for (int64_t i = 0; i < layout.columns; ++i)
      if (int64_t row = panel * layout.columns + i;
          row < rows || layout.order == PackedLayout::Order::Columns)
        readRow(matrix * rows + std::min(row, rows - 1),
                &bytes[i * (size / layout.columns)]);
    return bytes;
  }

  ArrayRef<int64_t> shape;
  PackedLayout layout;
};

/// Deals the elements of a panel's rows out to the slots of 32-bit entries.
class FragmentDealer {
public:
  FragmentDealer(const Scheme &scheme, PackedLayout layout)
      : layout(layout), width(scheme.getElement().getBitWidth()),
        words(layout.getWordsPerStep(scheme)) {
    IndexMap map = layout.getElementMap();
    for (int64_t i = 0; i < layout.columns * layout.step; ++i) {
      auto [owner, slot, position] =
          map.apply({i / layout.step, i % layout.step});
      int64_t bit = position * width;
      places.push_back({int(owner), int(bit / layout.wordBits),
                        int(bit % layout.wordBits),
                        int(slot * layout.wordBits)});
    }
  }

  std::vector<char> operator()(const std::vector<char> &rows) const {
    int64_t rowBytes = rows.size() / layout.columns;
    int64_t steps = rowBytes * 8 / width / layout.step;
    std::vector<uint32_t> entries(rows.size() / 4);
    uint32_t wordMask = maskTrailingOnes<uint32_t>(layout.wordBits);
    for (int64_t step = 0; step < steps; ++step) {
      const Place *place = places.begin();
      for (int64_t row = 0; row < layout.columns; ++row) {
        for (int64_t k = step * layout.step; k < (step + 1) * layout.step;
             ++k, ++place) {
          uint32_t *entry =
              &entries[(place->owner * steps + step) * words + place->word];
          for (uint32_t bits = readCode(&rows[row * rowBytes], width, k)
                               << place->bit;
               bits != 0; bits >>= layout.wordBits)
            *entry++ |= (bits & wordMask) << place->slotShift;
        }
      }
    }
    const auto *bytes = reinterpret_cast<const char *>(entries.data());
    return {bytes, bytes + rows.size()};
  }

private:
  struct Place {
    int owner, word, bit, slotShift;
  };

  PackedLayout layout;
  int width;
  int64_t words;
  /// One for each element of a step.
  SmallVector<Place, 0> places;
};
} // namespace

static std::vector<float> decodeScales(const Scheme &scheme,
                                       const BlockGrid &grid,
                                       Parts<const char *> parts) {
  ScaleReader reader(scheme, grid, parts);
  std::vector<float> decoded(grid.getScaleRowCount() * grid.getBlocksPerRow());
  for (int64_t row = 0; row < grid.getScaleRowCount(); ++row)
    reader.read(row, decoded.data() + row * grid.getBlocksPerRow());
  return decoded;
}

void mlir::fpq::pack(const Scheme &scheme, ArrayRef<int64_t> shape,
                     PackedLayout layout, Parts<const char *> plain,
                     Parts<char *> packed) {
  BlockGrid grid(scheme, shape);
  Packer packer(shape, layout);
  Parts<PartLayout> layouts = getPartLayouts(
      scheme.withoutNesting(), static_cast<int64_t>(shape.size()), layout);

  // Whatever the plain padding holds, the packed padding is zero.
  int64_t rowBits = grid.getRowLength() * scheme.getElement().getBitWidth();
  auto readData = [&](int64_t row, char *bytes) {
    std::memcpy(bytes, plain.data + row * grid.getRowBytes(),
                divideCeil(rowBits, 8));
    if (rowBits % 8 != 0)
      bytes[rowBits / 8] &= maskTrailingOnes<uint8_t>(rowBits % 8);
  };
  if (layout.order == PackedLayout::Order::Fragments)
    packer.fill(layouts.data, layout.getDataMap(scheme), packed.data, readData,
                FragmentDealer(scheme, layout));
  else
    packer.fill(layouts.data, layout.getDataMap(scheme), packed.data, readData);

  auto packPerBlock = [&](const PartLayout &part, const char *source,
                          char *target) {
    int64_t size = grid.getBlocksPerRow() * part.bitWidth / 8;
    packer.fill(part, layout.getScaleMap(scheme), target,
                [&](int64_t row, char *bytes) {
                  std::memcpy(bytes, source + grid.getScaleRow(row) * size,
                              size);
                });
  };
  std::vector<float> decoded;
  if (scheme.getNestedRun()) {
    decoded = decodeScales(scheme, grid, plain);
    plain.scales = reinterpret_cast<const char *>(decoded.data());
  }
  if (scheme.getScale())
    packPerBlock(layouts.scales, plain.scales, packed.scales);
  if (scheme.hasZeroPoints())
    packPerBlock(layouts.zeroPoints, plain.zeroPoints, packed.zeroPoints);
  if (scheme.hasGlobalScale())
    std::copy_n(plain.global, layouts.global.getByteSize(shape), packed.global);
}
