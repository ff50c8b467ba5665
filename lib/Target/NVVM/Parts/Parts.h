//===- Parts.h - What a tensor-core kernel is made of -----------*- C++ -*-===//
//
// A main loop fills shared memory, a decoder turns its words into operands, and
// an engine multiplies them. Decoders and engines know no op.
//
// A thread's word has a slot for each element of an operand register, and each
// slot is a bit stream of its own. So one shift and one mask find all of a
// register's elements.
//
// A thread's sums are indexed [fragment, run of 8 rows, 4]. Of those four, the
// first two are for column `lane / 4` of the fragment and the others for the
// one 8 further on. Each two are for row `lane % 4 * 2` of the run and the
// next.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_LIB_TARGET_NVVM_PARTS_PARTS_H
#define FPQ_LIB_TARGET_NVVM_PARTS_PARTS_H

#include "Instructions.h"
#include "Tiling.h"

namespace mlir::fpq::nvvm {

/// Returns the i32 register that has the elements at `position` of the streams
/// in `words`.
using FragmentDecoder =
    std::function<Expr(ArrayRef<Expr> words, int64_t position)>;

/// Decodes `element` to `operand`, in slots of `slotBits`. A table that it
/// needs becomes a parameter of `kernel`.
FragmentDecoder makeDecoder(const Element &element, const Element &operand,
                            int64_t slotBits, const Chip &chip,
                            DeviceKernel &kernel);

/// A table has the operand register for each two 4-bit codes. Each lane has a
/// copy in its own bank of shared memory.
constexpr int64_t kPairTableBytes = 256 * kLanes * 4;
/// Has the block fill `table` from `decode`, and returns the decoder that reads
/// it. The block must synchronize before that runs.
FragmentDecoder makePairTableDecoder(const FragmentDecoder &decode,
                                     Pointer table, DeviceKernel &kernel);

/// Convert between an i32 register and its two floats of `operand`.
Expr toPair(Expr word, const Element &operand);
Expr toWord(Expr pair);
Expr toWord(Expr low, Expr high);

/// Returns what a lane passes to `ldmatrix`, for the first 32 bytes of the
/// first 16 of an atom's `rows`.
Expr locateMatrixRow(Expr lane, int64_t rows);

/// A run of a step's instructions.
struct MmaRun {
  const Tiling &tiling;
  /// The step's activations, in shared memory.
  Pointer activations;
  /// What `locateMatrixRow` gives for this lane.
  Expr matrixOffset;
  /// The run's first instruction, counted from the start of the step.
  int64_t first;
  /// For each instruction, four registers for each fragment.
  SmallVector<Exprs> weights;
  /// For a block-scaled product, words of a step's scales: for each fragment,
  /// and for each four runs of rows, of which each lane of a quad has one.
  ArrayRef<Exprs> weightScales, activationScales;
};

/// Returns `sums`, or zeros if that is empty, plus the run's products.
using MmaEngine = Exprs (*)(const MmaRun &run, Exprs sums);
Exprs emitMmaSync(const MmaRun &run, Exprs sums);
Exprs emitWgmma(const MmaRun &run, Exprs sums);

} // namespace mlir::fpq::nvvm

#endif // FPQ_LIB_TARGET_NVVM_PARTS_PARTS_H
