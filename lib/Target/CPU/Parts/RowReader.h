//===- RowReader.h - Rows of any scheme, as f32 -----------------*- C++ -*-===//

#ifndef FPQ_LIB_TARGET_CPU_PARTS_ROWREADER_H
#define FPQ_LIB_TARGET_CPU_PARTS_ROWREADER_H

#include "Parts.h"
#include "fpq/Kernel/StridedView.h"

namespace mlir::fpq::cpu {

/// Reads the rows of a float or quantized tensor in its plain layout, a vector
/// at a time. Unlike in a packed panel, the lanes run along a row.
class RowReader : public StoredRows {
public:
  /// Returns whether each vector of a row is whole bytes under one scale.
  static bool canRead(const Scheme &scheme, int64_t length, int64_t lanes);

  RowReader(LaunchedKernel &kernel, Value tensor, const InstructionSet &isa)
      : StoredRows(kernel, tensor, /*broadcastsScales=*/false), isa(isa) {}

  /// Consecutive rows of one matrix.
  struct Rows {
    Pointer data;
    /// Their scales and zero points, as f32.
    Pointer scales, zeroPoints;
  };

  /// Returns the scratch memory that `locate` needs for so many rows.
  int64_t getScratchBytes(int64_t rows) const;
  /// Finds `count` rows from the one at `indices` on. Decodes their scales a
  /// vector at a time, into `scratch`, which has room for `capacity` rows.
  Rows locate(ArrayRef<Expr> indices, Expr count, Pointer scratch,
              int64_t capacity) const;

  /// Returns a vector of one of the `rows`. It is zero past the row's end.
  Expr read(const Rows &rows, Expr row, int64_t vector) const;
  /// Prefetches the row that lies `row` past the one at `indices`, which need
  /// not exist.
  void prefetch(ArrayRef<Expr> indices, Expr row) const;

  int64_t countVectors() const { return llvm::divideCeil(length, isa.lanes); }

private:
  /// Decodes the entries of `width` bits that `count` rows have in `part`.
  void decodeEntries(const StridedPointer &part, ArrayRef<Expr> indices,
                     Expr count, int width, Pointer target,
                     function_ref<Expr(Expr)> decode) const;

  const InstructionSet &isa;
};

} // namespace mlir::fpq::cpu

#endif // FPQ_LIB_TARGET_CPU_PARTS_ROWREADER_H
