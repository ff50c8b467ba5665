//===- IREE.h - Compiles a module for IREE ----------------------*- C++ -*-===//

#ifndef FPQ_EXECUTION_IREE_H
#define FPQ_EXECUTION_IREE_H

#include "fpq/Pipelines/Pipelines.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::fpq {

/// Lowers `module` in place, and writes what `iree-compile` makes of it with
/// the further `flags`. For the CPU and for NVIDIA's chips, its matmuls are
/// fpq's kernels. `reference` is upstream linalg, and an AMD chip, whose name
/// starts with `gfx`, gets `arith.scaling_extf`.
LogicalResult compileForIREE(ModuleOp module, Target target,
                             ArrayRef<std::string> flags, raw_ostream &os);

} // namespace mlir::fpq

#endif // FPQ_EXECUTION_IREE_H
