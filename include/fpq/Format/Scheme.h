//===- Scheme.h - How a tensor is encoded -----------------------*- C++ -*-===//

#ifndef FPQ_FORMAT_SCHEME_H
#define FPQ_FORMAT_SCHEME_H

#include "fpq/Format/Element.h"

#include "llvm/ADT/SmallVector.h"

namespace mlir::fpq {

/// An element type, a block shape, a scale type and an optional second scale
/// level. An element decodes to `element * (scale * global)`.
///
/// A scheme says how to decode, not how the codes were chosen.
class Scheme {
public:
  /// The block size that stands for a whole dimension, written `*`.
  static constexpr int64_t kWholeDim = 0;
  static constexpr int64_t kMaxBlockSize = int64_t{1} << 20;

  /// A scheme as a user spells it out.
  struct Fields {
    Element element;
    /// Aligned with a tensor's last dimensions. Empty for a bare element.
    llvm::SmallVector<int64_t, 2> block = {};
    std::optional<Element> scale = std::nullopt;
    /// Whether one f32 multiplies every scale.
    bool global = false;
  };

  /// Returns the scheme, or why these fields cannot work together.
  static llvm::Expected<Scheme> get(Fields fields);
  /// Finds a scheme by name, in any letter case. The error lists the names.
  static llvm::Expected<Scheme> lookup(llvm::StringRef name);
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
  /// Returns the type of the scales, or null for a bare element.
  const Element *getScale() const {
    return fields.scale ? &*fields.scale : nullptr;
  }
  bool hasGlobalScale() const { return fields.global; }
  /// Returns what a tensor's largest magnitude is divided by to give its global
  /// scale, so that the block scales use the whole range of their type.
  float getGlobalRange() const;

  bool operator==(const Scheme &other) const;
  bool operator!=(const Scheme &other) const { return !(*this == other); }

private:
  explicit Scheme(Fields fields) : fields(std::move(fields)) {}

  Fields fields;
};

llvm::hash_code hash_value(const Scheme &scheme);

} // namespace mlir::fpq

#endif // FPQ_FORMAT_SCHEME_H
