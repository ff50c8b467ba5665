//===- StoredTensor.h - Reads a quantized tensor's parts --------*- C++ -*-===//

#ifndef FPQ_BUILDER_STOREDTENSOR_H
#define FPQ_BUILDER_STOREDTENSOR_H

#include "fpq/Builder/Expr.h"
#include "fpq/Dialect/FPQ.h"

namespace mlir::fpq {

/// A little-endian bit stream, held in the last dimension of an integer tensor.
struct BitStream {
  /// Returns the entry at an index below `length`.
  function_ref<Expr(Expr)> getEntry;
  /// Null if the stream has no end.
  Expr length;
  /// How many low bits of an entry belong to the stream. The rest are zero.
  int entryBits;

  /// Returns, as an i32, the `index`-th field of `width` bits. Past its length
  /// the stream holds zeros.
  Expr read(Expr index, int width) const;
};

/// A quantized tensor, in any layout, from which a linalg body can read the
/// element at any logical index.
class StoredTensor {
public:
  /// Takes `value` apart at the builder's insertion point.
  StoredTensor(ImplicitLocOpBuilder &builder, Value value);

  ArrayRef<OpFoldResult> getSizes() const { return sizes; }
  const Parts<Value> &getParts() const { return parts; }

  /// Returns the `indices.back()`-th field of `width` bits in a plain row.
  Expr readBits(Exprs indices, int width) const;
  /// Returns an element's code, as an i32.
  Expr readCode(ArrayRef<Expr> indices) const;
  /// Turns the index along the last dimension into that of its block.
  Exprs getBlockInRow(ArrayRef<Expr> indices) const;
  /// Returns the entry of `part` for the `indices.back()`-th block of a row.
  Expr readPerBlock(Value part, Exprs indices) const;
  /// The same for a part with an entry for each super-block.
  Expr readPerSuperBlock(Value part, Exprs indices) const;
  /// Returns that block's scale as it is stored, or if it is nested, decoded.
  Expr readScaleCode(const Exprs &indices) const;

  /// Return an element less its zero point, its scale, and their product plus
  /// any offset, as f32.
  Expr readElement(ArrayRef<Expr> indices) const;
  Expr readScale(ArrayRef<Expr> indices) const;
  Expr readValue(ArrayRef<Expr> indices) const;

private:
  /// Turns a row's index into its panel's, and returns its place in that.
  Expr enterPanel(Exprs &row) const;

  /// Reads a packed part whose entries each cover `blockLength` of a row.
  Expr readPacked(Value part, int64_t blockLength, Exprs indices) const;
  /// Returns an element's entry of `codes`, times that of any super-block.
  Expr readLevels(Value codes, Value factors, ArrayRef<Expr> indices) const;

  /// Turns the other indices into those of the row's scales.
  Exprs getScaleRow(Exprs indices) const;

  QuantizedTensorType type;
  SmallVector<OpFoldResult> sizes;
  Parts<Value> parts;
  /// The length of each bit stream of elements, and of any of integer scales.
  Expr words, scaleBytes;
};

/// Builds the `fpq.assemble` of `parts`, for a tensor of the logical `sizes`.
Value emitAssemble(ImplicitLocOpBuilder &builder, QuantizedTensorType type,
                   const Parts<Value> &parts, ArrayRef<OpFoldResult> sizes);

/// Returns a float or quantized tensor as a float tensor of `elementType`.
Value emitDequantize(ImplicitLocOpBuilder &builder, Value value,
                     Type elementType);

} // namespace mlir::fpq

#endif // FPQ_BUILDER_STOREDTENSOR_H
