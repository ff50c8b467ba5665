//===- Shuffles.h - Moving values across lanes ------------------*- C++ -*-===//

#ifndef FPQ_LIB_TARGET_CPU_PARTS_SHUFFLES_H
#define FPQ_LIB_TARGET_CPU_PARTS_SHUFFLES_H

#include "fpq/Builder/Memory.h"

namespace mlir::fpq::cpu {

/// Returns the vector whose lane `i` combines the lanes of `vectors[i]`. There
/// are as many vectors as lanes. A tree of pairwise shuffles takes a third of
/// the work of reducing each alone.
Expr reduceEach(Exprs vectors, function_ref<Expr(Expr, Expr)> combine);

/// Combines the lanes of one vector, in a fixed order.
Expr reduceLanes(Expr vector, function_ref<Expr(Expr, Expr)> combine);

/// Transposes a row-major matrix of f32. Both its sizes are multiples of
/// `lanes`.
void transposeMatrix(Pointer source, Pointer target, int64_t rows,
                     int64_t columns, int64_t lanes);

} // namespace mlir::fpq::cpu

#endif // FPQ_LIB_TARGET_CPU_PARTS_SHUFFLES_H
