//===- BitVectors.h - Bit streams in vectors --------------------*- C++ -*-===//
//
// Converts between a vector of codes and its bytes in the plain layout. The
// codes must fill whole bytes.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_LIB_TARGET_CPU_PARTS_BITVECTORS_H
#define FPQ_LIB_TARGET_CPU_PARTS_BITVECTORS_H

#include "fpq/Builder/Memory.h"

namespace mlir::fpq::cpu {

/// Returns the bytes of the i32 `codes`, whose bits above `width` are zero.
Expr packCodes(Expr codes, int width);

/// Loads `lanes` codes, as integers with anything above the code's bits. Reads
/// no byte past the first `count` codes.
Expr loadCodes(Pointer stream, Expr count, int64_t lanes, int width);

} // namespace mlir::fpq::cpu

#endif // FPQ_LIB_TARGET_CPU_PARTS_BITVECTORS_H
