//===- Layout.h - Where a tensor's bits are ---------------------*- C++ -*-===//
//
// A quantized tensor is stored as a few plain arrays, its parts. This file
// gives their shapes as data, which the host evaluates on numbers and the
// lowerings on SSA values.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_FORMAT_LAYOUT_H
#define FPQ_FORMAT_LAYOUT_H

#include "fpq/Format/Scheme.h"

#include <limits>

namespace mlir::fpq {

/// A size that is not known until run time. MLIR uses the same value.
constexpr int64_t kDynamicSize = std::numeric_limits<int64_t>::min();

/// One `T` for each part that a scheme may have.
template <typename T>
struct Parts {
  T data{};
  T scales{};
  T zeroPoints{};
  T global{};
  T nestedScales{};
  T nestedOffset{};
  T nestedMap{};

  /// Returns the parts that `scheme` has, in their stored order.
  static llvm::SmallVector<T Parts::*> getMembers(const Scheme &scheme) {
    llvm::SmallVector<T Parts::*> members = {&Parts::data};
    if (scheme.getScale())
      members.push_back(&Parts::scales);
    if (scheme.hasZeroPoints())
      members.push_back(&Parts::zeroPoints);
    if (scheme.hasGlobalScale())
      members.push_back(&Parts::global);
    if (scheme.getNestedRun())
      members.append(
          {&Parts::nestedScales, &Parts::nestedOffset, &Parts::nestedMap});
    return members;
  }

  template <typename Range>
  static Parts fromList(const Scheme &scheme, const Range &list) {
    Parts parts;
    for (auto [member, part] : llvm::zip(getMembers(scheme), list))
      parts.*member = part;
    return parts;
  }

  llvm::SmallVector<T> toList(const Scheme &scheme) const {
    llvm::SmallVector<T> list;
    for (T Parts::*member : getMembers(scheme))
      list.push_back(this->*member);
    return list;
  }
};

/// A weight [..., N, K] rearranged so that one vector load reads the same
/// positions along K from many rows, each of which is an output column:
///
///   data[..., panel, word, column]    = that word of the row's bit stream
///   scales[..., panel, block, column] = the row's scale for that block
///
/// where the row is `panel * columns + column`. Rows past N repeat the last
/// one. K is padded with zero bits to a multiple of `step`. Zero points lie as
/// the scales do, and nested scales are decoded first.
struct PackedLayout {
  int64_t columns;
  int64_t wordBits;
  int64_t step;

  static constexpr int64_t kMaxColumns = 1024;
  static constexpr int64_t kMaxStep = 1024;

  /// Checks that a step holds whole words, and lies within one block.
  llvm::Error verify(const Scheme &scheme) const;
  int64_t getWordsPerStep(const Scheme &scheme) const {
    return step * scheme.getElement().getBitWidth() / wordBits;
  }

  bool operator==(const PackedLayout &other) const {
    return columns == other.columns && wordBits == other.wordBits &&
           step == other.step;
  }
};

inline llvm::hash_code hash_value(const PackedLayout &layout) {
  return llvm::hash_combine(layout.columns, layout.wordBits, layout.step);
}

/// The size of one dimension of a part: `ceil(product(runs) * times / over)`.
struct Extent {
  /// How many runs of `length` cover dimension `dim` of the tensor.
  struct Runs {
    int64_t dim;
    int64_t length = 1;
  };

  llvm::SmallVector<Runs, 1> runs;
  int64_t times = 1;
  int64_t over = 1;

  int64_t evaluate(llvm::ArrayRef<int64_t> shape) const;
};

/// The array that stores one part.
struct PartLayout {
  llvm::StringRef name;
  llvm::SmallVector<Extent> extents;
  int64_t bitWidth = 0;
  /// The float type of the entries. Empty if they are integers.
  llvm::StringRef floatName;

  llvm::SmallVector<int64_t> getShape(llvm::ArrayRef<int64_t> shape) const;
  /// Returns the part's size, for a tensor of static shape.
  int64_t getByteSize(llvm::ArrayRef<int64_t> shape) const;
};

/// Returns the parts of a tensor of rank `rank`. Unless it is `packed`, the
/// layout is the plain one, which never changes: see docs/formats.md.
Parts<PartLayout> getPartLayouts(const Scheme &scheme, int64_t rank,
                                 std::optional<PackedLayout> packed = {});

/// Returns the size of all parts, for a tensor of static shape.
int64_t getStoredBytes(const Scheme &scheme, llvm::ArrayRef<int64_t> shape,
                       std::optional<PackedLayout> packed = {});

} // namespace mlir::fpq

#endif // FPQ_FORMAT_LAYOUT_H
