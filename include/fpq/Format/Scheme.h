//===- Scheme.h - How a tensor's values are stored --------------*- C++ -*-===//

#ifndef FPQ_FORMAT_SCHEME_H
#define FPQ_FORMAT_SCHEME_H

#include "fpq/Format/Element.h"

#include "llvm/ADT/SmallVector.h"

namespace mlir::fpq {

/// One level of a scheme's scales. The first scales the elements, and each
/// later one scales the level before it. docs/formats.md has examples.
struct ScaleLevel {
  /// What one scale covers.
  enum class Span : uint8_t {
    /// A `block` of elements.
    Block,
    /// The last two dimensions, as of one expert.
    Matrix,
    Tensor,
    /// A run of `block[0]` scales, in row-major order. This is bitsandbytes'
    /// double quantization: each of them is `map[byte] * scale + mean`.
    Nested,
    /// A run of `block[0]` elements along a row, which holds whole blocks. The
    /// first level is then small integers, as in GGUF's K-quants.
    SuperBlock,
  };

  Element type;
  /// Aligned with a tensor's last dimensions.
  llvm::SmallVector<int64_t, 2> block = {};
  Span span = Span::Block;
  /// Whether it divides the level before it. Its reciprocal would not be exact.
  bool divides = false;
  /// The type of the offset beside each scale, if any. An `i8` is a zero point,
  /// which is subtracted from the block's elements. Any other has the scale's
  /// type, is multiplied through the levels as the scale is, and is added last.
  std::optional<Element> offset = std::nullopt;

  bool isGlobal() const { return span == Span::Matrix || span == Span::Tensor; }
  bool operator==(const ScaleLevel &other) const {
    return std::tie(type, block, span, divides, offset) ==
           std::tie(other.type, other.block, other.span, other.divides,
                    other.offset);
  }
};

/// An element type and its levels of scales. An element decodes to
/// `(element - zero point) * scale + offset`, where the scale and the offset
/// are each the product of their levels.
///
/// A scheme says how to decode, not how the codes were chosen.
class Scheme {
public:
  /// The block size that stands for a whole dimension, written `*`.
  static constexpr int64_t kWholeDim = 0;
  static constexpr int64_t kMaxBlockSize = int64_t{1} << 20;
  /// Limits the rank of a tensor, and so of a block.
  static constexpr int64_t kMaxRank = 16;
  /// Limits a tensor, so that no count of its bits or bytes overflows.
  static constexpr int64_t kMaxElements = int64_t{1} << 48;

  /// Returns the scheme, or why fpq cannot store `element` under `levels`.
  static llvm::Expected<Scheme> get(Element element,
                                    std::vector<ScaleLevel> levels);
  /// Finds a scheme by name, in any letter case. The error lists the names.
  static llvm::Expected<Scheme> lookup(llvm::StringRef name);
  static std::vector<llvm::StringRef> getNames();
  /// Returns the scheme that stores `element` with no scale.
  static Scheme getBare(Element element) { return {std::move(element), {}}; }

  /// Returns the scheme's name, or nothing if it has none.
  llvm::StringRef getName() const;

  const Element &getElement() const { return element; }
  llvm::ArrayRef<ScaleLevel> getLevels() const { return levels; }
  /// Returns the first level's block, which is empty for a bare element.
  llvm::ArrayRef<int64_t> getBlock() const;
  /// Returns the block size along `dim` of a tensor of rank `rank`.
  int64_t getBlockSize(int64_t dim, int64_t rank) const;
  /// Returns the block size along the last dimension.
  int64_t getRowBlockSize() const { return getBlockSize(0, 1); }
  /// Returns the shortest run along `dim` that is whole blocks and whole bytes.
  /// A scale that spans the dimension holds for any run of it.
  int64_t getGranule(int64_t dim, int64_t rank) const;
  /// Returns how many of a tensor's last dimensions the scales depend on.
  int64_t getRank() const;
  /// Returns whether rows of whole granules can be split and joined.
  bool canRegroupRows() const {
    return getRank() == 1 && getRowBlockSize() != kWholeDim;
  }

  /// Returns the type of the first level, or null for a bare element.
  const Element *getScale() const {
    return levels.empty() ? nullptr : &levels[0].type;
  }
  /// Returns whether an element is only multiplied by its block's stored scale
  /// and a global one. Kernels that handle no more than that ask this.
  bool hasPlainScales() const;
  bool hasZeroPoints() const {
    return getScale() && levels[0].offset && !hasOffsets();
  }
  bool hasOffsets() const {
    return getScale() && levels[0].offset &&
           levels[0].offset->getName() != "i8";
  }
  /// Returns whether a block has a zero point or an offset.
  bool hasShifts() const { return hasZeroPoints() || hasOffsets(); }
  /// Returns how many elements share a scale of the scales, or 0 if none do.
  int64_t getSuperBlockSize() const {
    return endsWith(ScaleLevel::Span::SuperBlock) ? levels.back().block[0] : 0;
  }
  /// Returns whether the scales are fitted by least squares, and do not follow
  /// from a block's largest magnitude. See ScaleFit.h.
  bool hasFittedScales() const;
  bool hasGlobalScale() const { return getScale() && levels.back().isGlobal(); }
  bool hasGlobalPerMatrix() const { return endsWith(ScaleLevel::Span::Matrix); }
  bool hasGlobalDivisor() const { return getScale() && levels.back().divides; }
  /// Returns whether one f32 scales a whole matrix, which calibration can fix.
  bool hasTensorScale() const;

  /// Returns `scale * global`, or their quotient, on numbers or on IR.
  template <typename T>
  T applyGlobal(T scale, T global) const {
    return hasGlobalDivisor() ? scale / global : scale * global;
  }

  /// Returns how many nested scales share an outer one, or 0 if they are plain.
  int64_t getNestedRun() const {
    return endsWith(ScaleLevel::Span::Nested) ? levels.back().block[0] : 0;
  }
  /// Returns this scheme with its scales stored as the f32 that they decode to.
  Scheme withoutNesting() const;
  /// Returns the scheme that nested scales, less their mean, are quantized in.
  Scheme getSchemeOfNestedScales() const;

  bool operator==(const Scheme &other) const {
    return element == other.element && levels == other.levels;
  }
  bool operator!=(const Scheme &other) const { return !(*this == other); }

private:
  Scheme(Element element, std::vector<ScaleLevel> levels)
      : element(std::move(element)), levels(std::move(levels)) {}
  bool endsWith(ScaleLevel::Span span) const {
    return !levels.empty() && levels.back().span == span;
  }

  Element element;
  std::vector<ScaleLevel> levels;
};

llvm::hash_code hash_value(const Scheme &scheme);

} // namespace mlir::fpq

#endif // FPQ_FORMAT_SCHEME_H
