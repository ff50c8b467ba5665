//===- PackedLayout.h - A tensor as a kernel reads it -----------*- C++ -*-===//
//
// The rows of a weight [..., N, K] are cut into panels, and K is padded with
// zeros to whole steps. A panel's elements are dealt out to bit streams, which
// are cut into words. Data and scales are both [..., panel, major, minor], and
// three maps say what goes where. Zero points and offsets lie as the scales do,
// each in a byte or more, and nested scales are decoded first.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_FORMAT_PACKEDLAYOUT_H
#define FPQ_FORMAT_PACKEDLAYOUT_H

#include "fpq/Format/IndexMap.h"
#include "fpq/Format/Scheme.h"

namespace mlir::fpq {

struct PackedLayout {
  enum class Order : uint8_t {
    /// For vectors whose lanes are output columns. Each row is a stream, and
    /// one load reads the same word of many. Rows past N repeat the last one.
    Columns,
    /// For a tensor core's left operand, in registers. A warp's threads own 16
    /// rows. Each slot of a thread's 32-bit registers is a stream, so all slots
    /// are decoded at once.
    Fragments,
    /// For block-scaled tensor cores. Rows stay as they are, and scales lie in
    /// the tiles of 128 rows by 4 that cuBLAS also uses.
    Swizzled,
    /// As `Columns`, with each stream rearranged into `BitPlanes`.
    Planes,
  };

  /// The rows of a panel, each of which is a column of the result.
  int64_t columns;
  int64_t wordBits;
  int64_t step;
  Order order = Order::Columns;

  static constexpr int64_t kMaxColumns = 1024;
  static constexpr int64_t kMaxStep = 1024;
  static constexpr llvm::StringRef kOrderNames[] = {"columns", "fragments",
                                                    "swizzled", "planes"};

  /// Checks that a step holds whole words, and fits the blocks.
  llvm::Error verify(const Scheme &scheme) const;

  bool hasColumnLanes() const {
    return order == Order::Columns || order == Order::Planes;
  }
  /// An entry of the data holds a word of each of an owner's streams.
  int64_t getSlots() const {
    return order == Order::Fragments ? 32 / wordBits : 1;
  }
  int64_t getOwners() const {
    return order == Order::Fragments ? 2 * columns : columns;
  }
  int64_t getEntryBits() const { return wordBits * getSlots(); }
  /// Returns how many entries an owner has in each step.
  int64_t getWordsPerStep(const Scheme &scheme) const {
    return step * scheme.getElement().getBitWidth() * columns /
           (getOwners() * getEntryBits());
  }
  /// Returns how many of those lie side by side, for one load.
  int64_t getRunLength(const Scheme &scheme) const;
  /// Returns how many blocks begin in a step that begins one.
  int64_t getBlocksPerStep(const Scheme &scheme) const;

  /// (row in the panel, k) to (owner, slot, position in that stream).
  IndexMap getElementMap() const;
  /// (owner, word) to (major, minor).
  IndexMap getDataMap(const Scheme &scheme) const;
  /// (row in the panel, block) to (major, minor), for the scheme's blocks or
  /// for those of `blockLength`.
  IndexMap getScaleMap(const Scheme &scheme) const {
    return getScaleMap(scheme.getRowBlockSize());
  }
  IndexMap getScaleMap(int64_t blockLength) const;

  auto asTuple() const { return std::tuple(columns, wordBits, step, order); }
  bool operator==(const PackedLayout &other) const {
    return asTuple() == other.asTuple();
  }
};

inline llvm::hash_code hash_value(const PackedLayout &layout) {
  return llvm::hash_value(layout.asTuple());
}

} // namespace mlir::fpq

#endif // FPQ_FORMAT_PACKEDLAYOUT_H
