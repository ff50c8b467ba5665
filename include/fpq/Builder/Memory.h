//===- Memory.h - Loads and stores in kernels -------------------*- C++ -*-===//

#ifndef FPQ_BUILDER_MEMORY_H
#define FPQ_BUILDER_MEMORY_H

#include "fpq/Builder/Expr.h"

namespace mlir::fpq {

/// An address in a kernel. Offsets are in bytes, and no access assumes more
/// alignment than its elements have, unless it is told.
class Pointer {
public:
  Pointer() = default;
  explicit Pointer(Expr address) : address(address) {}

  Expr getAddress() const { return address; }
  ImplicitLocOpBuilder &getBuilder() const { return address.getBuilder(); }

  Pointer operator+(Expr bytes) const;
  Pointer operator+(int64_t bytes) const;

  Expr load(Type type) const;
  Expr loadAligned(Type type, unsigned alignment) const;
  Expr load(Type elementType, int64_t lanes) const {
    return load(VectorType::get(lanes, elementType));
  }
  void store(Expr value) const;
  void storeAligned(Expr value, unsigned alignment) const;

  /// These move scalars in the widest accesses. The address is a multiple of
  /// their size together, or of `kWidestAccess`.
  Exprs loadRun(Type type, int64_t count) const;
  void storeRun(ArrayRef<Expr> values) const;

  /// Like `load` and `store`, but touch only the first `count` elements if that
  /// is less than a vector. The others are read as zero.
  Expr loadFirst(Expr count, Type elementType, int64_t lanes) const;
  void storeFirst(Expr count, Expr value) const;
  /// Returns `others`, but for the lanes of `mask`, which alone are read.
  Expr loadLanes(Expr mask, Expr others) const;

  /// Which cache a prefetch fills.
  enum class Cache : uint8_t { L2 = 2, L1 = 3 };
  /// Asks for the lines of the next `bytes`. They need not be mapped.
  void prefetch(int64_t bytes, Cache cache) const;

  static constexpr int64_t kCacheLine = 64, kWidestAccess = 16;

private:
  Expr address;
};

} // namespace mlir::fpq

#endif // FPQ_BUILDER_MEMORY_H
