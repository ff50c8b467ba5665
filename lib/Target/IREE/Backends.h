//===- Backends.h - How IREE calls fpq's kernels ----------------*- C++ -*-===//

#ifndef FPQ_LIB_TARGET_IREE_BACKENDS_H
#define FPQ_LIB_TARGET_IREE_BACKENDS_H

#include "fpq/Dialect/FPQ.h"
#include "fpq/Support/Tools.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::fpq::iree {

/// The symbol of the executable that has all kernels.
constexpr StringLiteral kExecutable = "fpq_kernels";
/// On a CPU, the function that counts workgroups, from the tiles and those per
/// thread.
constexpr StringLiteral kCountWorkgroups = "fpq_count_workgroups";

/// Replaces the ops that IREE refuses or miscompiles with others that it takes.
void replaceFaultyOps(ModuleOp module);
/// IREE confuses the buffers of tensors that pass through an `scf` op.
LogicalResult convertLoopsToBranches(ModuleOp module);
/// MLIR 22 prints a large constant of i1 as packed bits, which IREE's newer
/// MLIR does not read. Nothing may fold the result again.
void widenBooleanConstants(ModuleOp module);
/// Replaces the f64 ops that would call a library. Those such as `math.sin`
/// then compute in f32, each with a remark.
void avoidF64Libraries(ModuleOp module);

/// Makes each launch one whose tiles are the CPU's workgroups.
void formWorkgroups(ModuleOp module);

/// One launch of each kernel.
using Launches = ArrayRef<LaunchOp>;

/// These compile `kernels` into `workspace`, and return the text of the
/// executable. That is in IREE's own syntax, which changes less than its
/// generic form.
llvm::Expected<std::string>
buildCpuExecutable(ModuleOp kernels, Launches launches, Workspace &workspace);
llvm::Expected<std::string>
buildCudaExecutable(ModuleOp kernels, Launches launches, Workspace &workspace);

/// Returns the scalar as the i32 constants that CUDA's dispatch takes.
SmallVector<Value> splitIntoWords(OpBuilder &builder, Value scalar);

} // namespace mlir::fpq::iree

#endif // FPQ_LIB_TARGET_IREE_BACKENDS_H
