//===- RegisterTile.h - A warp's share of a step ----------------*- C++ -*-===//

#ifndef FPQ_LIB_TARGET_NVVM_PARTS_REGISTERTILE_H
#define FPQ_LIB_TARGET_NVVM_PARTS_REGISTERTILE_H

#include "Parts.h"

namespace mlir::fpq::nvvm {

/// Decodes a warp's weights from a slot, multiplies and scales.
class RegisterTile {
public:
  RegisterTile(const Tiling &tiling, MmaEngine multiply, DeviceKernel &kernel);

  /// Returns totals of zero, in the order that Parts.h describes.
  Exprs getZeros() const;
  /// Adds the step in `slot`, whose tile starts at `firstRow`.
  Exprs addStep(Pointer slot, Expr firstRow, Exprs totals) const;
  /// Stores the totals in rows of `getTotalsStride()`.
  void store(Pointer target, ArrayRef<Expr> totals) const;

private:
  /// Returns the first of a fragment's columns in the tile.
  Expr getColumn(int64_t fragment) const;
  Exprs loadWords(Pointer slot, int64_t fragment) const;
  /// Returns a column's entries of `width` bits for the step, in i32 words.
  Exprs loadPerBlock(Pointer slot, Tiling::Part part, Expr column,
                     int width) const;
  /// These return one value for each block: an f32, or a pair of operands.
  Exprs loadScales(Pointer slot, Expr column) const;
  Exprs loadZeroPoints(Pointer slot, Expr column) const;
  SmallVector<Exprs> loadSwizzledScales(Pointer slot, Expr firstRow) const;
  /// Adds the scaled `sums` of the interval that starts at `k`.
  void addSums(Pointer slot, int64_t k, ArrayRef<Expr> sums,
               ArrayRef<Exprs> scales, Exprs &totals) const;

  const Tiling &tiling;
  const MmaConfig &mma;
  MmaEngine multiply;
  ImplicitLocOpBuilder &builder;
  Expr lane, firstColumn;
  FragmentDecoder decodeWeights, decodeScales;
};

} // namespace mlir::fpq::nvvm

#endif // FPQ_LIB_TARGET_NVVM_PARTS_REGISTERTILE_H
