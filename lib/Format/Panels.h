//===- Panels.h - The panels of a packed part --------------------*- C++
//-*-===//

#ifndef FPQ_LIB_FORMAT_PANELS_H
#define FPQ_LIB_FORMAT_PANELS_H

#include "fpq/Format/Layout.h"

namespace mlir::fpq {

/// The panels of one packed part. Unpacked, a panel is its rows side by side.
class Panels {
public:
  /// `map` places the entries. With `deals`, they are fragments of the rows.
  Panels(const Scheme &scheme, llvm::ArrayRef<int64_t> shape,
         PackedLayout layout, const PartLayout &part, const IndexMap &map,
         bool deals = false);

  /// `readRow` writes the bytes of a row of the tensor, into zeros.
  void pack(char *packed,
            llvm::function_ref<void(int64_t, char *)> readRow) const;
  /// `writeRow` is given the bytes of each row of the tensor, padded.
  void unpack(const char *packed,
              llvm::function_ref<void(int64_t, const char *)> writeRow) const;

private:
  /// Where an element starts among its owner's 32-bit entries for a step.
  struct Slot {
    int owner, word, bit, shift;
  };

  /// Calls `body(offset, firstRow, rows)` for each panel, on several threads.
  void
  forEachPanel(llvm::function_ref<void(int64_t, int64_t, int64_t)> body) const;
  /// Calls `body(row, k, entry, slot)` for each element of a panel.
  template <typename Body>
  void forEachElement(Body body) const;
  /// Calls `body(index, place, size)` with the offsets of each entry.
  template <typename Body>
  void forEachEntry(Body body) const;

  std::vector<char> deal(const std::vector<char> &rows) const;
  std::vector<char> collect(const std::vector<char> &entries) const;

  PackedLayout layout;
  int width;
  int64_t wordsPerStep, matrixRows, matrixPanels, count, entryBytes, bytes;
  /// An entry's place is that of its line, plus that within the line.
  std::vector<int64_t> linePlaces, entryPlaces;
  /// One for each element of a step, if they are dealt.
  std::vector<Slot> slots;
};

} // namespace mlir::fpq

#endif // FPQ_LIB_FORMAT_PANELS_H
