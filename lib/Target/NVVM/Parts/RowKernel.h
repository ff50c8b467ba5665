//===- RowKernel.h - A GPU pass over a float tensor -------------*- C++ -*-===//
//
// Each warp takes 256 elements of a row, and each lane 8 of those. That is
// whole bytes of any element, and blocks and rotations then stay within a warp.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_LIB_TARGET_NVVM_PARTS_ROWKERNEL_H
#define FPQ_LIB_TARGET_NVVM_PARTS_ROWKERNEL_H

#include "DeviceKernel.h"

namespace mlir::fpq::nvvm {

constexpr int64_t kPieceLength = 8;
constexpr int64_t kWarpLength = kPieceLength * kLanes;

/// A thread's elements, as f32. Past the tensor they are zeros.
struct Piece {
  Expr row, first;
  Exprs values;
};

class RowKernel : public DeviceKernel {
public:
  /// Reads `input`, or if that is a short `fpq.hadamard`, its operand. The rows
  /// are padded to a multiple of `rowGranule`.
  RowKernel(ImplicitLocOpBuilder &caller, Value input, int64_t threads = 128,
            int64_t rowGranule = 1);

  /// Returns the rotation that a kernel which reads `input` fuses, or null.
  static HadamardOp getRotation(Value input);

  /// Has the block's warps share the pieces [begin, end), which count row after
  /// row. All lanes of a warp run `state = body(piece, state)`.
  Exprs forEachPiece(Expr begin, Expr end, ArrayRef<Expr> state,
                     function_ref<Exprs(const Piece &, Exprs)> body);
  /// Builds `body` for the one piece of a warp of `launchWarps`.
  void forOwnPiece(function_ref<void(const Piece &)> body);
  /// Stores the 8 `codes` of `width` bits, or the part of them that lies within
  /// rows of `rowBytes`.
  void storeCodes(const Piece &piece, Pointer data, Expr rowBytes,
                  ArrayRef<Expr> codes, int width, bool isWhole);
  ValueRange launchWarps(KernelLibrary &library);

  /// The input's sizes, in the kernel.
  Expr rows, length, piecesPerRow;

private:
  Exprs load(Expr row, Expr first);
  void rotate(Exprs &values, Expr first);
  Piece readPiece(Expr index);

  HadamardOp rotation;
  Value input;
  Pointer floats, signs;
  /// In the caller.
  Expr warps;
};

} // namespace mlir::fpq::nvvm

#endif // FPQ_LIB_TARGET_NVVM_PARTS_ROWKERNEL_H
