//===- SymbolicSize.h - Sizes that can be compared --------------*- C++ -*-===//

#ifndef FPQ_LIB_FRONTEND_ATTENTION_SYMBOLICSIZE_H
#define FPQ_LIB_FRONTEND_ATTENTION_SYMBOLICSIZE_H

#include "fpq/Builder/Expr.h"

namespace mlir::fpq {

/// A size as a constant times unknowns. Two that are equal here are equal at
/// run time.
class SymbolicSize {
public:
  explicit SymbolicSize(int64_t factor = 1) : factor(factor) {}
  /// These look through the ops that frontends compute shapes with.
  static SymbolicSize get(Value tensor, int64_t dim);
  static SymbolicSize get(OpFoldResult integer);

  /// Returns the size, or `ShapedType::kDynamic`.
  int64_t getStatic() const {
    return unknowns.empty() ? factor : ShapedType::kDynamic;
  }
  OpFoldResult emit(ImplicitLocOpBuilder &builder) const;

  SymbolicSize operator*(const SymbolicSize &other) const;
  /// Returns nothing unless `other` is sure to divide this.
  std::optional<SymbolicSize> operator/(const SymbolicSize &other) const;
  bool operator==(const SymbolicSize &other) const;

private:
  /// A dimension of a tensor, or with -1, an integer.
  using Unknown = std::pair<Value, int64_t>;
  SymbolicSize(Value value, int64_t dim) : unknowns{{value, dim}} {}

  class Finder;

  int64_t factor = 1;
  SmallVector<Unknown, 2> unknowns;
};

} // namespace mlir::fpq

#endif // FPQ_LIB_FRONTEND_ATTENTION_SYMBOLICSIZE_H
