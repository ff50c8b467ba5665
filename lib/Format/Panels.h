//===- Panels.h - The panels of a packed part -------------------*- C++ -*-===//

#ifndef FPQ_LIB_FORMAT_PANELS_H
#define FPQ_LIB_FORMAT_PANELS_H

#include "fpq/Format/Layout.h"

namespace mlir::fpq {

/// The panels of one packed part. Unpacked, a panel is its rows side by side.
class Panels {
public:
  /// `map` places the entries. With `isFragments`, each entry holds the
  /// elements that one lane has of a tensor core's fragment.
  Panels(const Scheme &scheme, llvm::ArrayRef<int64_t> shape,
         PackedLayout layout, const PartLayout &part, const IndexMap &map,
         bool isFragments = false);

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

  std::vector<char> scatterToLanes(const std::vector<char> &rows) const;
  std::vector<char> gatherFromLanes(const std::vector<char> &entries) const;

  PackedLayout layout;
  int width;
  int64_t wordsPerStep, matrixRows, matrixPanels, count, entryBytes, bytes;
  /// An entry's offset is that of its row or lane, plus its offset within that.
  std::vector<int64_t> linePlaces, entryPlaces;
  /// Where each element of a step goes. Empty unless the entries are fragments.
  std::vector<Slot> slots;
};

} // namespace mlir::fpq

#endif // FPQ_LIB_FORMAT_PANELS_H
