//===- InstructionSet.h - What a processor offers ---------------*- C++ -*-===//

#ifndef FPQ_LIB_TARGET_CPU_PARTS_INSTRUCTIONSET_H
#define FPQ_LIB_TARGET_CPU_PARTS_INSTRUCTIONSET_H

#include "fpq/Target/Host/Processor.h"

#include "llvm/TargetParser/Triple.h"

namespace mlir::fpq::cpu {

/// The tile sizes of the two schedules, `streaming` and `staged`.
struct Blocking {
  /// A panel's width, in vectors of output columns.
  int64_t vectors;
  /// Up to this M, weights are decoded in registers as they stream by. It is at
  /// most `stagedRows`, since the activations are laid out for that.
  int64_t streamingRows;
  /// Above it they are decoded into scratch memory, this many of K at a time,
  /// and meet the rows in register tiles of this size.
  int64_t stagedDepth;
  int64_t stagedRows;
  int64_t stagedVectors = vectors;
};

/// One row of the table of CPU targets. An instruction is the name of its LLVM
/// intrinsic, and is empty where the processor has none.
struct InstructionSet {
  llvm::Triple::ArchType architecture;
  std::string features;
  /// The 32-bit lanes of a vector.
  int64_t lanes;
  Blocking f32Blocking;
  Blocking int8Blocking;
  /// The register tile of attention: this many rows of `f32Blocking.vectors`.
  int64_t attentionRows;
  Blocking bf16Blocking = {};
  /// How far ahead of a stream of weights to prefetch, in bytes.
  int64_t lookahead = 1024;
  /// Inline assembly's constraint for a vector. With it, a register tile's sums
  /// are held to the order that they are written in.
  StringRef pinConstraint = {};
  /// Whether a staged tile leaves registers to decode weights in, and a second
  /// set of totals costs little. With 16 registers, both are slower.
  bool hasSpareRegisters = false;

  /// Looks f32 values up in a vector, by each lane's low bits.
  StringRef lookUpFloats = {};
  /// Without it: looks bytes up in four vectors, which can hold 16 f32.
  StringRef lookUpFloatsByByte = {};
  /// Looks 16-bit values up in a vector, by the low bits of 16-bit indices.
  StringRef lookUpBF16 = {};

  /// Looks bytes up in a table of 16 that repeats along the vector.
  StringRef lookUpBytes = {};
  /// Whether that lookup ignores all but an index's low bits.
  bool ignoresHighIndexBits = false;
  /// Looks bytes up in two vectors, by the low 7 bits of each index.
  StringRef lookUpManyBytes = {};

  /// Adds two products of bf16 to each f32 lane.
  StringRef dotBF16 = {};
  /// Adds four products of bytes to each i32 lane.
  StringRef dotBytes = {};
  /// Whether both sides of those are signed, rather than the activations alone.
  bool takesSignedWeights = false;
  /// Adds the product of two 2x8 matrices of signed bytes to a 2x2 of i32.
  StringRef multiplyByteMatrices = {};
  /// Without those: sums pairs of byte products to i16, and pairs of i16 to
  /// i32.
  StringRef multiplyBytePairs = {};
  StringRef multiplyWordPairs = {};

  /// Returns the best row that `processor` supports. The last one is portable.
  static const InstructionSet &get(const Processor &processor);
};

} // namespace mlir::fpq::cpu

#endif // FPQ_LIB_TARGET_CPU_PARTS_INSTRUCTIONSET_H
