//===- StagedRows.h - Rows as tensor-core operands --------------*- C++ -*-===//
//
// A tensor core takes no f32, but three bf16 *terms* add up to any f32. So a
// product of f32 is a few products of terms, and narrower operands need fewer.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_LIB_TARGET_NVVM_ATTENTION_STAGEDROWS_H
#define FPQ_LIB_TARGET_NVVM_ATTENTION_STAGEDROWS_H

#include "../Parts/DeviceKernel.h"
#include "fpq/Kernel/StridedView.h"

namespace mlir::fpq::nvvm {

/// Returns the registers of the `count` terms of two f32.
Exprs splitIntoTerms(Expr first, Expr second, int64_t count);

/// How shared memory holds the rows of an operand, in a plane for each term.
struct RowFormat {
  /// Only an f16 tensor may take f16 as its `operand`.
  RowFormat(Value tensor, const Element &operand);

  /// The spare bytes put eight rows in different banks.
  int64_t getRowBytes() const { return 2 * paddedLength + kAlignment; }
  int64_t getBytes(int64_t rows) const { return terms * rows * getRowBytes(); }

  Element operand;
  int64_t terms;
  /// In whole instructions.
  int64_t paddedLength;
};

/// Decodes some rows of a float or quantized tensor into shared memory.
class StagedRows {
public:
  StagedRows(DeviceKernel &kernel, Value tensor, const RowFormat &format,
             Pointer memory, int64_t rows);

  /// Has the block stage `count` rows, which is at least one, and zeros after
  /// them.
  void stage(Expr count, function_ref<Exprs(Expr row)> getIndices) const;
  Pointer locate(int64_t term, Expr row, Expr column) const;

  const RowFormat &format;

private:
  /// These take a *chunk*, which is the eight elements from `column` on.
  Exprs loadWords(ArrayRef<Expr> indices, Expr column) const;
  Exprs decode(ArrayRef<Expr> words, ArrayRef<Expr> indices, Expr column) const;
  /// Returns four registers for each term.
  SmallVector<Exprs, 3> loadTerms(ArrayRef<Expr> indices, Expr column) const;

  DeviceKernel &kernel;
  StoredRows stored;
  Pointer memory;
  int64_t rows;
};

} // namespace mlir::fpq::nvvm

#endif // FPQ_LIB_TARGET_NVVM_ATTENTION_STAGEDROWS_H
