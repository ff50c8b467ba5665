//===- IndexMap.h - Rearranges the digits of indices ------------*- C++ -*-===//
//
// Every packed layout cuts some indices into digits, and puts those together in
// another order. As data, such a map has an inverse, and serves the host packer
// and generated code alike. This one interleaves rows in pairs:
//
//   IndexMap({{{Row, 1}, {Minor, 1}, 2},   // minor = row % 2 + column * 2
//             {{Column, 1}, {Minor, 2}},
//             {{Row, 2}, {Major, 1}}})     // major = row / 2
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_FORMAT_INDEXMAP_H
#define FPQ_FORMAT_INDEXMAP_H

#include "llvm/ADT/SmallVector.h"

#include <array>

namespace mlir::fpq {

class IndexMap {
public:
  /// The digit `index[axis] / stride`.
  struct Place {
    int axis;
    int64_t stride = 1;
  };
  struct Digit {
    Place from, to;
    /// How many values it has, or 0 if it leads both of its indices.
    int64_t size = 0;
  };

  IndexMap(std::initializer_list<Digit> digits) : digits(digits) {}

  IndexMap invert() const {
    IndexMap inverse = *this;
    for (Digit &digit : inverse.digits)
      std::swap(digit.from, digit.to);
    return inverse;
  }

  /// Takes and gives up to three indices, as numbers or as IR.
  template <typename T>
  std::array<T, 3> apply(std::initializer_list<T> indices) const {
    T zero = *indices.begin() * 0;
    std::array<T, 3> result = {zero, zero, zero};
    for (auto [from, to, size] : digits) {
      T digit = indices.begin()[from.axis] / from.stride;
      result[to.axis] =
          result[to.axis] + (size ? digit % size : digit) * to.stride;
    }
    return result;
  }

private:
  llvm::SmallVector<Digit, 6> digits;
};

} // namespace mlir::fpq

#endif // FPQ_FORMAT_INDEXMAP_H
