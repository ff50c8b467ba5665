//===- Layout.h - Where a tensor's bits are ---------------------*- C++ -*-===//
//
// A quantized tensor is stored as a few plain arrays, its parts. This file
// gives their shapes as data, which the host evaluates on numbers and the
// lowerings on SSA values.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_FORMAT_LAYOUT_H
#define FPQ_FORMAT_LAYOUT_H

#include "fpq/Format/PackedLayout.h"

#include "llvm/ADT/Sequence.h"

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
  T offsets{};
  T superScales{};
  T superOffsets{};
  T nestedScales{};
  T nestedOffset{};
  T nestedMap{};

  /// Returns the parts that `scheme` has, in their stored order.
  static llvm::SmallVector<T Parts::*> getMembers(const Scheme &scheme) {
    llvm::SmallVector<T Parts::*> members = {&Parts::data};
    for (const ScaleLevel &level : scheme.getLevels()) {
      bool isSuper = level.span == ScaleLevel::Span::SuperBlock;
      if (level.span == ScaleLevel::Span::Nested)
        members.append(
            {&Parts::nestedScales, &Parts::nestedOffset, &Parts::nestedMap});
      else if (level.isGlobal())
        members.push_back(&Parts::global);
      else
        members.push_back(isSuper ? &Parts::superScales : &Parts::scales);
      if (scheme.hasZeroPoints())
        members.push_back(&Parts::zeroPoints);
      else if (level.offset)
        members.push_back(isSuper ? &Parts::superOffsets : &Parts::offsets);
    }
    return members;
  }

  /// Returns the places, in that order, of the parts with an entry for each
  /// block or super-block. `scheme` must not be nested.
  static auto getPerBlockPositions(const Scheme &scheme) {
    return llvm::seq<size_t>(1, getMembers(scheme).size() -
                                    (scheme.hasGlobalScale() ? 1 : 0));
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
  /// For a part of scales or offsets: how much of a row each of them covers.
  int64_t blockLength = 0;

  /// Returns whether the part has more entries as the tensor's `dim` grows.
  bool dependsOn(int64_t dim) const;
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
