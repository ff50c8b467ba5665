//===- Checkpoint.h - Weights that a module only names ----------*- C++ -*-===//

#ifndef FPQ_EXECUTION_CHECKPOINT_H
#define FPQ_EXECUTION_CHECKPOINT_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::fpq {

/// Gives each `dense_resource<name>` that has no blob the tensor of that name,
/// mapped from a safetensors file or from a folder of them. Fails with a
/// diagnostic if one is missing, or has another type or scheme.
LogicalResult bindWeights(ModuleOp module, StringRef checkpoint);

} // namespace mlir::fpq

#endif // FPQ_EXECUTION_CHECKPOINT_H
