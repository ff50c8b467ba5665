//===- Jit.h - The LLVM dialect to machine code -----------------*- C++ -*-===//

#ifndef FPQ_LIB_EXECUTION_JIT_H
#define FPQ_LIB_EXECUTION_JIT_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"

namespace mlir::fpq {

/// Compiles a lowered module, whose weights stay where they are.
///
/// Each function in `entries` gets a wrapper `void(int64_t *slots)`, named by
/// `getWrapperName`, that reads its scalar arguments from the first slots and
/// writes the scalars of its result to those that follow.
llvm::Expected<std::unique_ptr<llvm::orc::LLJIT>>
compileInProcess(ModuleOp module, ArrayRef<std::string> entries);

std::string getWrapperName(StringRef entry);

} // namespace mlir::fpq

#endif // FPQ_LIB_EXECUTION_JIT_H
