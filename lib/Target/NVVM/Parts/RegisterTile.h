//===- RegisterTile.h - A warp's share of a step ----------------*- C++ -*-===//

#ifndef FPQ_LIB_TARGET_NVVM_PARTS_REGISTERTILE_H
#define FPQ_LIB_TARGET_NVVM_PARTS_REGISTERTILE_H

#include "Parts.h"

namespace mlir::fpq::nvvm {

/// Decodes a warp's weights from a slot, multiplies and scales.
class RegisterTile {
public:
  RegisterTile(const Tiling &tiling, DeviceKernel &kernel);

  /// What a thread reads of a slot. Scales and zero points are by column.
  struct Step {
    Pointer slot;
    SmallVector<Exprs> words, scales, zeroPoints, offsets;
  };
  Step load(Pointer slot) const;
  /// Returns four registers for each fragment, for the instruction at `k`.
  Exprs decode(const Step &step, int64_t k) const;
  /// Scales the `sums` of the interval that starts at `k`, and adds them.
  void addSums(const Step &step, int64_t k, ArrayRef<Expr> sums,
               Exprs &totals) const;

  /// Returns totals of zero, in the order that Parts.h describes.
  Exprs getZeros() const;
  /// Does all of the above for the step in `slot`, whose tile starts at
  /// `firstRow`.
  Exprs addStep(MmaEngine multiply, Pointer slot, Expr firstRow,
                Exprs totals) const;

  /// Stores the totals of `getStagedRows()` rows.
  void stage(Pointer target, ArrayRef<Expr> totals) const;
  /// The same for those rows of a whole tile that start at `first`.
  void stage(Pointer target, ArrayRef<Expr> totals, Expr first) const;

private:
  /// Returns the first of a fragment's columns in the tile.
  Expr getColumn(int64_t fragment) const;
  Exprs loadWords(Pointer slot, int64_t fragment) const;
  /// Returns a column's entries of `width` bits for the step, in i32 words.
  Exprs loadPerBlock(Pointer slot, Tiling::Part part, Expr column,
                     int width) const;
  /// Returns an f32 or an operand for each block.
  Exprs loadScales(Pointer slot, Expr column) const;
  /// The same for the four columns of two fragments. A quad's lanes have the
  /// same columns, so each decodes one for all.
  SmallVector<Exprs> loadQuadScales(Pointer slot) const;
  /// Returns a column's `codes` times any super-block's `factors`, as f32.
  Exprs loadLevels(Pointer slot, Tiling::Part codes, Tiling::Part factors,
                   Expr column) const;
  /// Returns a pair of operands for each block.
  Exprs loadZeroPoints(Pointer slot, Expr column) const;
  SmallVector<Exprs> loadSwizzledScales(Pointer slot, Expr firstRow) const;

  const Tiling &tiling;
  const MmaConfig &mma;
  ImplicitLocOpBuilder &builder;
  Expr lane, firstColumn, wordsOffset, quadColumn, matrixOffset;
  FragmentDecoder decodeWeights, decodeScales;
};

} // namespace mlir::fpq::nvvm

#endif // FPQ_LIB_TARGET_NVVM_PARTS_REGISTERTILE_H
