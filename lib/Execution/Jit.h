//===- Jit.h - The LLVM dialect to machine code -----------------*- C++ -*-===//

#ifndef FPQ_LIB_EXECUTION_JIT_H
#define FPQ_LIB_EXECUTION_JIT_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"

namespace mlir::fpq {

/// Compiles a lowered module, whose weights stay where they are.
/// Each of `entries` can then be looked up by `getWrapperName`.
llvm::Expected<std::unique_ptr<llvm::orc::LLJIT>>
compileInProcess(ModuleOp module, ArrayRef<std::string> entries);

} // namespace mlir::fpq

#endif // FPQ_LIB_EXECUTION_JIT_H
