//===- LinalgKernel.h - A linalg op's threads -------------------*- C++ -*-===//

#ifndef FPQ_LIB_TARGET_NVVM_LINALGKERNEL_H
#define FPQ_LIB_TARGET_NVVM_LINALGKERNEL_H

#include "fpq/Kernel/KernelFunction.h"

namespace mlir::fpq::nvvm {

/// Returns whether each point of the parallel loops has results of its own.
bool hasOwnResults(linalg::LinalgOp op);

/// Launches one kernel for `ops`, which are on buffers. Each block takes a
/// *row*, which is a point of their first `rowLoops` loops, and runs them in
/// turn.
void launchChain(ArrayRef<linalg::LinalgOp> ops, unsigned rowLoops,
                 KernelLibrary &library);

} // namespace mlir::fpq::nvvm

#endif // FPQ_LIB_TARGET_NVVM_LINALGKERNEL_H
