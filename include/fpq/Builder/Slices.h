//===- Slices.h - Boxes of quantized tensors --------------------*- C++ -*-===//

#ifndef FPQ_BUILDER_SLICES_H
#define FPQ_BUILDER_SLICES_H

#include "fpq/Builder/Tensors.h"
#include "fpq/Dialect/FPQ.h"

namespace mlir::fpq {

/// A slice of a tensor, with strides of 1.
struct Box {
  SmallVector<OpFoldResult> offsets, sizes;

  /// Fails at run time unless this is whole blocks of the quantized `tensor`.
  /// `name` is the op that is to blame.
  void assertWholeBlocksOf(ImplicitLocOpBuilder &builder, Value tensor,
                           StringRef name) const;
  /// Returns the entries of a `part` that store this box.
  Box getPart(ImplicitLocOpBuilder &builder, const PartLayout &part) const;

  /// These take builtin tensors.
  Value extract(ImplicitLocOpBuilder &builder, Value tensor) const;
  Value insert(ImplicitLocOpBuilder &builder, Value source, Value dest) const;
};

/// Returns the parts of a quantized tensor, or a float one as its data. Those
/// of an `fpq.slice` are slices themselves, which a kernel can read in place.
Parts<Value> emitParts(ImplicitLocOpBuilder &builder, Value tensor);

} // namespace mlir::fpq

#endif // FPQ_BUILDER_SLICES_H
