//===- BitPlanes.h - Codes cut for byte vectors -----------------*- C++ -*-===//
//
// In a plain bit stream, codes of 3, 5, 6 or 7 bits straddle bytes and words.
// Here each is cut into fields of 4, 2 and 1 bits, and a group's words hold one
// kind of field after another. Four consecutive codes have a field at the same
// place in the four bytes of a word, so a shift and a mask fetch all of them.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_FORMAT_BITPLANES_H
#define FPQ_FORMAT_BITPLANES_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

#include <cstdint>
#include <numeric>

namespace mlir::fpq {

class BitPlanes {
public:
  /// The `bits` bits of a code from its bit `low` on.
  struct Field {
    int low;
    int bits;
  };

  explicit BitPlanes(int width) : groupLength(32 / std::gcd(width, 32)) {
    for (int low = 0, bits = 8; bits > 0; bits /= 2)
      if (width & bits) {
        fields.push_back({low, bits});
        low += bits;
      }
  }

  /// Returns the bit of its group's words at which `field` of code `index`
  /// starts, for a number or for IR.
  template <typename T>
  T locate(Field field, T index) const {
    int64_t perByte = 8 / field.bits;
    T quad = index / 4;
    return quad / perByte * 32 + index % 4 * 8 + quad % perByte * field.bits +
           field.low * groupLength;
  }

  /// Rearrange a bit stream of whole groups in place, and back.
  void split(llvm::MutableArrayRef<char> stream) const;
  void join(llvm::MutableArrayRef<char> stream) const;

  /// The fewest codes that fill whole words.
  int64_t groupLength;
  llvm::SmallVector<Field, 3> fields;
};

} // namespace mlir::fpq

#endif // FPQ_FORMAT_BITPLANES_H
