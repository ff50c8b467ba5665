//===- IREE.h - Compiles a module for IREE ----------------------*- C++ -*-===//

#ifndef FPQ_TARGET_IREE_IREE_H
#define FPQ_TARGET_IREE_IREE_H

#include "fpq/Kernel/Target.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::fpq {

/// Returns whether every linalg op becomes a kernel of fpq's. That takes a CPU
/// on which the kernels need no library calls, since IREE links none for them.
bool compilesLinalgForIREE(const TargetOptions &target);

/// Lowers `module` in place with `buildLowering`, and writes what
/// `iree-compile` makes of it with the further `flags`. For the CPU its
/// linalg ops are fpq's kernels, and for NVIDIA's chips its matmuls.
/// `reference` is upstream linalg, and an AMD chip, whose name starts with
/// `gfx`, gets `arith.scaling_extf`.
LogicalResult compileForIREE(
    ModuleOp module, TargetOptions target,
    function_ref<void(OpPassManager &, const TargetOptions &)> buildLowering,
    ArrayRef<std::string> flags, raw_ostream &os);

} // namespace mlir::fpq

#endif // FPQ_TARGET_IREE_IREE_H
