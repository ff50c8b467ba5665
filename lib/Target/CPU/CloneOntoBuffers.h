//===- CloneOntoBuffers.h - An op on tensors, in a kernel -------*- C++ -*-===//

#ifndef FPQ_LIB_TARGET_CPU_CLONEONTOBUFFERS_H
#define FPQ_LIB_TARGET_CPU_CLONEONTOBUFFERS_H

#include "fpq/Kernel/KernelFunction.h"

namespace mlir::fpq::cpu {

/// Returns whether a launch can pass a value of `type`. Hosts differ in how
/// they store narrower elements than a byte, except for i1.
bool canPass(Type type);

/// Returns whether `op` is on tensors of plain types, and its body has nothing
/// but scalar ops, loops and reads of such tensors.
bool canCloneOntoBuffers(linalg::LinalgOp op);

/// Passes whatever `op` reads to `kernel`, and returns its copy there. Each of
/// its results is a new tensor, so the host never has to update one in place.
linalg::LinalgOp cloneOntoBuffers(LaunchedKernel &kernel, linalg::LinalgOp op);

/// Starts the outputs of `tile`, which is that copy or a part of it, from the
/// values that `op` starts from.
void copyInitialValues(LaunchedKernel &kernel, linalg::LinalgOp op,
                       linalg::LinalgOp tile);

/// Has `kernel`, in one tile, write the result of `op` to a new tensor.
void cloneOntoBuffers(LaunchedKernel &kernel, tensor::InsertSliceOp op);

} // namespace mlir::fpq::cpu

#endif // FPQ_LIB_TARGET_CPU_CLONEONTOBUFFERS_H
