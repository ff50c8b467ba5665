//===- LinalgKernel.h - A linalg op's tiles ---------------------*- C++ -*-===//

#ifndef FPQ_LIB_TARGET_CPU_LINALGKERNEL_H
#define FPQ_LIB_TARGET_CPU_LINALGKERNEL_H

#include "fpq/Kernel/KernelFunction.h"

namespace mlir::fpq::cpu {

/// Cuts `clone`, the kernel's copy of `op`, down to the kernel's tile. Returns
/// the number of tiles.
Expr restrictToTile(LaunchedKernel &kernel, linalg::LinalgOp op,
                    linalg::LinalgOp &clone);

} // namespace mlir::fpq::cpu

#endif // FPQ_LIB_TARGET_CPU_LINALGKERNEL_H
