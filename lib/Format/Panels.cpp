//===- Panels.cpp - The panels of a packed part ---------------------------===//

#include "Panels.h"

#include "BlockGrid.h"
#include "Rows.h"

#include "llvm/ADT/Sequence.h"

#include <cstring>

using namespace llvm;
using namespace mlir::fpq;

Panels::Panels(const Scheme &scheme, ArrayRef<int64_t> shape,
               PackedLayout layout, const PartLayout &part, const IndexMap &map,
               bool isFragments)
    : layout(layout), width(scheme.getElement().getBitWidth()),
      wordsPerStep(layout.getWordsPerStep(scheme)),
      matrixRows(shape[shape.size() - 2]), entryBytes(part.bitWidth / 8) {
  SmallVector<int64_t> sizes = part.getShape(shape);
  int64_t minorSize = sizes.pop_back_val();
  bytes = sizes.pop_back_val() * minorSize * entryBytes;
  matrixPanels = sizes.back();
  count = bytes > 0 ? product_of(sizes) : 0;

  auto locate = [&](int64_t line, int64_t index) {
    auto place = map.apply({line, index});
    return (place[0] * minorSize) + place[1];
  };
  int64_t lines = isFragments ? layout.getOwners() : layout.columns;
  for (int64_t line : seq(lines))
    linePlaces.push_back(locate(line, 0));
  for (int64_t index : seq(bytes / entryBytes / lines))
    entryPlaces.push_back(locate(0, index));

  IndexMap elements = layout.getElementMap();
  for (int64_t i : seq(isFragments ? layout.columns * layout.step : 0)) {
    auto [owner, slot, position] =
        elements.apply({i / layout.step, i % layout.step});
    int64_t bit = position * width;
    slots.push_back({int(owner), int(bit / layout.wordBits),
                     int(bit % layout.wordBits), int(slot * layout.wordBits)});
  }
}

void Panels::forEachPanel(
    function_ref<void(int64_t, int64_t, int64_t)> body) const {
  forEachRange(count, bytes, [&](int64_t begin, int64_t end) {
    for (int64_t panel : seq(begin, end)) {
      int64_t row = panel % matrixPanels * layout.columns;
      body(panel * bytes, panel / matrixPanels * matrixRows + row,
           std::min(layout.columns, matrixRows - row));
    }
  });
}

template <typename Body>
void Panels::forEachEntry(Body body) const {
  // With a constant size, a copy is one move.
  auto run = [&](auto size) {
    int64_t index = 0;
    for (int64_t line : linePlaces)
      for (int64_t entry : entryPlaces)
        body(index++ * size, (line + entry) * size, size);
  };
  if (entryBytes == 1)
    run(std::integral_constant<int64_t, 1>());
  else if (entryBytes == 2)
    run(std::integral_constant<int64_t, 2>());
  else
    run(std::integral_constant<int64_t, 4>());
}

template <typename Body>
void Panels::forEachElement(Body body) const {
  int64_t steps = bytes / layout.columns * 8 / width / layout.step;
  for (int64_t step : seq(steps)) {
    const Slot *slot = slots.data();
    for (int64_t row : seq(layout.columns))
      for (int64_t k : seq(step * layout.step, (step + 1) * layout.step)) {
        body(row, k, (slot->owner * steps + step) * wordsPerStep + slot->word,
             *slot);
        ++slot;
      }
  }
}

std::vector<char> Panels::scatterToLanes(const std::vector<char> &rows) const {
  std::vector<uint32_t> entries(bytes / 4);
  uint32_t wordMask = maskTrailingOnes<uint32_t>(layout.wordBits);
  int64_t rowBytes = bytes / layout.columns;
  forEachElement([&](int64_t row, int64_t k, int64_t entry, Slot slot) {
    for (uint32_t bits = readCode(&rows[row * rowBytes], width, k) << slot.bit;
         bits != 0; bits >>= layout.wordBits)
      entries[entry++] |= (bits & wordMask) << slot.shift;
  });
  const auto *first = reinterpret_cast<const char *>(entries.data());
  return {first, first + bytes};
}

std::vector<char>
Panels::gatherFromLanes(const std::vector<char> &entries) const {
  int64_t length = bytes / layout.columns * 8 / width;
  std::vector<uint32_t> codes(layout.columns * length);
  uint32_t wordMask = maskTrailingOnes<uint32_t>(layout.wordBits);
  forEachElement([&](int64_t row, int64_t k, int64_t entry, Slot slot) {
    uint32_t bits = 0;
    for (int64_t low = 0; low < slot.bit + width; low += layout.wordBits)
      bits |= (readCode(entries.data(), 32, entry++) >> slot.shift & wordMask)
              << low;
    codes[row * length + k] =
        bits >> slot.bit & maskTrailingOnes<uint32_t>(width);
  });
  std::vector<char> rows(bytes);
  writeCodes(codes, width, rows.data());
  return rows;
}

void Panels::pack(char *packed,
                  function_ref<void(int64_t, char *)> readRow) const {
  bool repeatsLast = layout.hasColumnLanes();
  forEachPanel([&](int64_t offset, int64_t firstRow, int64_t rows) {
    std::vector<char> lines(bytes);
    for (int64_t i : seq(repeatsLast ? layout.columns : rows))
      readRow(firstRow + std::min(i, rows - 1),
              &lines[i * (bytes / layout.columns)]);
    if (!slots.empty())
      lines = scatterToLanes(lines);
    forEachEntry([source = lines.data(), panel = packed + offset](
                     int64_t index, int64_t place, auto size) {
      std::memcpy(panel + place, source + index, size);
    });
  });
}

void Panels::unpack(const char *packed,
                    function_ref<void(int64_t, const char *)> writeRow) const {
  forEachPanel([&](int64_t offset, int64_t firstRow, int64_t rows) {
    std::vector<char> lines(bytes);
    forEachEntry([target = lines.data(), panel = packed + offset](
                     int64_t index, int64_t place, auto size) {
      std::memcpy(target + index, panel + place, size);
    });
    if (!slots.empty())
      lines = gatherFromLanes(lines);
    for (int64_t i : seq(rows))
      writeRow(firstRow + i, &lines[i * (bytes / layout.columns)]);
  });
}
