//===- Lanes.h - Which loop runs in a vector's lanes ------------*- C++ -*-===//

#ifndef FPQ_LIB_TARGET_CPU_LANES_H
#define FPQ_LIB_TARGET_CPU_LANES_H

#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"

namespace mlir::fpq::cpu {

/// Returns whether `op` writes by plain indices, and reads by those or by
/// windows. Only then can it be tiled and vectorized.
bool hasRegularAccesses(linalg::LinalgOp op);

bool variesAlong(linalg::LinalgOp op, OpOperand &operand, unsigned loop);

/// Returns whether the iterations of `loop` meet adjacent elements of
/// `operand`.
bool isContiguousAlong(linalg::LinalgOp op, OpOperand &operand, unsigned loop);

/// Returns the loop of an op on buffers whose iterations can be lanes.
std::optional<unsigned> chooseVectorLoop(linalg::LinalgOp op);

} // namespace mlir::fpq::cpu

#endif // FPQ_LIB_TARGET_CPU_LANES_H
