//===- Patches.cpp - What a row of patches reads --------------------------===//

#include "fpq/Builder/Patches.h"

using namespace mlir;
using namespace mlir::fpq;

Exprs fpq::locateTap(PatchesOp op, ArrayRef<Expr> position, Expr tap) {
  Exprs indices =
      emitIndicesAt(tap, llvm::map_to_vector(op.getWindow(), [&](int64_t size) {
                      return tap.like(size);
                    }));
  for (auto [dim, index] : llvm::enumerate(indices)) {
    Expr first = position[dim] * op.getStrides()[dim] - op.getPadding()[dim];
    index = op.getWindow()[dim] == 1 ? first
                                     : first + index * op.getDilations()[dim];
  }
  return indices;
}

Expr fpq::isInside(ArrayRef<Expr> indices, ArrayRef<Expr> sizes) {
  Expr holds = indices.front() < sizes.front();
  for (auto [index, size] : llvm::drop_begin(llvm::zip(indices, sizes)))
    holds = holds & (index < size);
  return holds;
}
