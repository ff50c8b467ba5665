//===- Segments.h - The row blocks of a grouped matmul ----------*- C++ -*-===//
//
// A grouped matmul cuts each group that is not empty into *segments*, each no
// longer than a kernel's block of rows. From there on a segment is a matrix of
// a batch, but with a size and a weight of its own.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_LIB_TARGET_CPU_MATMUL_SEGMENTS_H
#define FPQ_LIB_TARGET_CPU_MATMUL_SEGMENTS_H

#include "fpq/Kernel/Products.h"

namespace mlir::fpq::cpu {

struct SegmentTable {
  /// Checks the group sizes of `op`, and cuts its groups.
  static SegmentTable build(ImplicitLocOpBuilder &builder, GroupedMatmulOp op,
                            Expr maxRows);

  /// In a kernel that takes `entries` as `table`, returns the segment of `row`.
  static RowGroup find(Pointer table, Expr count, Expr row);

  Value entries;
  Expr count;
};

} // namespace mlir::fpq::cpu

#endif // FPQ_LIB_TARGET_CPU_MATMUL_SEGMENTS_H
