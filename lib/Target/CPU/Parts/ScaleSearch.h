//===- ScaleSearch.h - The scale of least error, in vectors -----*- C++ -*-===//

#ifndef FPQ_LIB_TARGET_CPU_PARTS_SCALESEARCH_H
#define FPQ_LIB_TARGET_CPU_PARTS_SCALESEARCH_H

#include "fpq/Builder/Memory.h"
#include "fpq/Format/ScaleRule.h"

namespace mlir::fpq::cpu {

/// Blocks of one scheme, each in a lane.
struct BlockLanes {
  /// For each element of a block, its f32 in every lane.
  Pointer elements;
  /// As i32: how many elements each block has, and the bits of the largest.
  Expr lengths, amaxBits;
};

/// Returns the codes of the scales that a searching `rule` chooses. They are
/// those of the linalg lowering, though it tries only the scales that can win.
/// `global` is null if the scheme has none.
Expr searchScales(const Scheme &scheme, ScaleRule rule,
                  const BlockLanes &blocks, Expr global);

} // namespace mlir::fpq::cpu

#endif // FPQ_LIB_TARGET_CPU_PARTS_SCALESEARCH_H
