//===- Checkpoint.h - Weights that a module only names ----------*- C++ -*-===//

#ifndef FPQ_EXECUTION_CHECKPOINT_H
#define FPQ_EXECUTION_CHECKPOINT_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::fpq {

/// The files that `bindWeights` reads. Python's reader chooses the same.
struct CheckpointFiles {
  /// Of a folder, or of a `.json` file's folder, takes `model.safetensors`, or
  /// else the shards that the index lists, or else every `.safetensors` file.
  static llvm::Expected<CheckpointFiles> find(StringRef checkpoint);

  SmallVector<std::string> shards;
  /// Empty if no index was read.
  std::string index;
};

/// Gives each `dense_resource<name>` that has no blob the tensor of that name,
/// mapped from a safetensors file or from a folder of them. Fails with a
/// diagnostic if one is missing, or has another type or scheme.
LogicalResult bindWeights(ModuleOp module, StringRef checkpoint);

} // namespace mlir::fpq

#endif // FPQ_EXECUTION_CHECKPOINT_H
