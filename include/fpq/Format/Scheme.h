//===- Scheme.h - How a tensor's values are stored --------------*- C++ -*-===//

#ifndef FPQ_FORMAT_SCHEME_H
#define FPQ_FORMAT_SCHEME_H

#include "fpq/Format/Element.h"

#include "llvm/ADT/SmallVector.h"

namespace mlir::fpq {

/// An f32 above the block scales, which lets those be narrow.
struct GlobalScale {
  /// Whether it divides them. Its reciprocal would not be exact.
  bool divides = false;
  /// Whether each index before the last two has its own, as each expert does.
  bool perMatrix = false;

  bool operator==(const GlobalScale &other) const {
    return divides == other.divides && perMatrix == other.perMatrix;
  }
};

/// An element type, a block shape, a scale type and an optional second scale
/// level. An element decodes to `(element - zero point) * (scale * global)`.
///
/// A scheme says how to decode, not how the codes were chosen.
class Scheme {
public:
  /// The block size that stands for a whole dimension, written `*`.
  static constexpr int64_t kWholeDim = 0;
  static constexpr int64_t kMaxBlockSize = int64_t{1} << 20;
  /// Of a tensor, and so of a block.
  static constexpr int64_t kMaxRank = 16;
  /// Of a tensor, so that no count of its bits or bytes overflows.
  static constexpr int64_t kMaxElements = int64_t{1} << 48;

  /// A scheme as a user spells it out.
  struct Fields {
    Element element;
    /// Aligned with a tensor's last dimensions. Empty for a bare element.
    llvm::SmallVector<int64_t, 2> block = {};
    std::optional<Element> scale = std::nullopt;
    /// Whether each block has a byte that is subtracted from its elements.
    bool zeroPoint = false;
    std::optional<GlobalScale> global = std::nullopt;
    /// If present, each scale is stored as a byte that decodes to
    /// `map[byte] * outer + offset`, and so many in a row share their `outer`.
    std::optional<int64_t> nested = std::nullopt;
  };

  /// Returns the scheme, or why these fields cannot work together.
  static llvm::Expected<Scheme> get(Fields fields);
  /// Finds a scheme by name, in any letter case. The error lists the names.
  static llvm::Expected<Scheme> lookup(llvm::StringRef name);
  static std::vector<llvm::StringRef> getNames();
  /// Returns the scheme that stores `element` with no scale.
  static Scheme getBare(Element element) {
    return Scheme({std::move(element)});
  }

  /// Returns the scheme's name, or nothing if it has none.
  llvm::StringRef getName() const;

  const Element &getElement() const { return fields.element; }
  llvm::ArrayRef<int64_t> getBlock() const { return fields.block; }
  /// Returns the block size along `dim` of a tensor of rank `rank`.
  int64_t getBlockSize(int64_t dim, int64_t rank) const;
  /// Returns the block size along the last dimension.
  int64_t getRowBlockSize() const { return getBlockSize(0, 1); }
  /// Returns the shortest run along `dim` that is whole blocks and whole bytes.
  /// A scale that spans the dimension holds for any run of it.
  int64_t getGranule(int64_t dim, int64_t rank) const;
  /// Returns how many of a tensor's last dimensions the scheme speaks of.
  int64_t getRank() const;
  /// Returns whether rows of whole granules can be split and joined.
  bool canRegroupRows() const {
    return getRank() == 1 && getRowBlockSize() != kWholeDim;
  }

  /// Returns the type of the scales, or null for a bare element.
  const Element *getScale() const {
    return fields.scale ? &*fields.scale : nullptr;
  }
  bool hasZeroPoints() const { return fields.zeroPoint; }
  std::optional<GlobalScale> getGlobalScale() const { return fields.global; }
  bool hasGlobalScale() const { return fields.global.has_value(); }
  bool hasGlobalPerMatrix() const {
    return fields.global && fields.global->perMatrix;
  }
  bool hasGlobalDivisor() const {
    return fields.global && fields.global->divides;
  }

  /// Returns `scale * global`, or their quotient, on numbers or on IR.
  template <typename T>
  T applyGlobal(T scale, T global) const {
    return hasGlobalDivisor() ? scale / global : scale * global;
  }

  /// Returns how many nested scales share an outer one, or 0 if they are plain.
  int64_t getNestedRun() const { return fields.nested.value_or(0); }
  /// Returns this scheme with its scales stored as the f32 that they decode to.
  Scheme withoutNesting() const;
  /// Returns the scheme that nested scales, less their mean, are quantized in.
  Scheme getSchemeOfNestedScales() const;

  bool operator==(const Scheme &other) const;
  bool operator!=(const Scheme &other) const { return !(*this == other); }

private:
  explicit Scheme(Fields fields) : fields(std::move(fields)) {}

  Fields fields;
};

llvm::hash_code hash_value(const Scheme &scheme);

} // namespace mlir::fpq

#endif // FPQ_FORMAT_SCHEME_H
