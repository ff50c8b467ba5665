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
