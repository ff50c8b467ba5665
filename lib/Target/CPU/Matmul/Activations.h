//===- Activations.h - Lays out the left operand ----------------*- C++ -*-===//
//
// A register tile reads a few rows in step. Their records are interleaved, so
// that it reads one stream at constant offsets:
//
//   records[batch, tile, step, row in tile]
//
// A tile has `stagedRows` rows, and a matrix's last has those that are left.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_LIB_TARGET_CPU_MATMUL_ACTIVATIONS_H
#define FPQ_LIB_TARGET_CPU_MATMUL_ACTIVATIONS_H

#include "../Parts/Microkernel.h"
#include "Segments.h"
#include "fpq/Kernel/KernelFunction.h"

namespace mlir::fpq::cpu {

/// Finds a row's records.
struct RowRecords {
  /// `row` counts from the start of a matrix of `rows` rows at `matrix`.
  RowRecords(const Microkernel &micro, Pointer matrix, Expr rows, Expr steps,
             Expr row);

  Pointer first;
  /// The distance from one step's record to the next.
  Expr stride;
};

/// Returns the records of the float or quantized `lhs`, as bytes. Its matrices
/// are the `segments` if there are any, or else have `rows` rows each. If it
/// `fuses`, it may compute `lhs` on the way.
Value launchActivationLayout(ImplicitLocOpBuilder &builder,
                             KernelLibrary &library, const Microkernel &micro,
                             Value lhs, Expr rows, const SegmentTable *segments,
                             bool fuses);

} // namespace mlir::fpq::cpu

#endif // FPQ_LIB_TARGET_CPU_MATMUL_ACTIVATIONS_H
