//===- Sizes.h - Sizes that may be dynamic ----------------------*- C++ -*-===//

#ifndef FPQ_BUILDER_SIZES_H
#define FPQ_BUILDER_SIZES_H

#include "fpq/Dialect/FPQ.h"

namespace mlir::fpq {

/// Returns the shape of a part, for a tensor with the logical `sizes`.
SmallVector<OpFoldResult> getPartSizes(OpBuilder &builder, Location loc,
                                       const PartLayout &part,
                                       ArrayRef<OpFoldResult> sizes);

/// Fails at run time unless `condition` holds. The error adds `detail` to
/// `message`, with one of `values` in place of each `{}`.
void createAssert(OpBuilder &builder, Location loc, Value condition,
                  const Twine &message, const Twine &detail = "",
                  ValueRange values = {});

/// Turns each `fpq.assert` under `root` into a `cf.assert`, without its detail.
void convertAssertions(Operation *root);

/// Fails at run time unless the two sizes are equal.
void assertSameSize(OpBuilder &builder, Location loc, OpFoldResult first,
                    OpFoldResult second, const Twine &message);

/// Fails at run time unless the size of `op` divides its rows.
void assertWholeRuns(OpBuilder &builder, HadamardOp op);

/// Fails at run time unless the operands of `op` agree on their sizes.
void assertSharedSizes(OpBuilder &builder, ProductOpInterface op);
void assertSharedSizes(OpBuilder &builder, AttentionOp op);

} // namespace mlir::fpq

#endif // FPQ_BUILDER_SIZES_H
