//===- Jit.h - Links machine code into this process -------------*- C++ -*-===//

#ifndef FPQ_LIB_EXECUTION_JIT_H
#define FPQ_LIB_EXECUTION_JIT_H

#include "fpq/Target/Host/Translation.h"

#include "llvm/ExecutionEngine/Orc/LLJIT.h"

namespace mlir::fpq {

/// Returns a JIT that knows the runtime and where `weights` are, with the code
/// that `addCode` gives it.
llvm::Expected<std::unique_ptr<llvm::orc::LLJIT>>
createJit(const Processor &processor,
          const llvm::StringMap<ArrayRef<char>> &weights,
          function_ref<llvm::Error(llvm::orc::LLJIT &)> addCode);

} // namespace mlir::fpq

#endif // FPQ_LIB_EXECUTION_JIT_H
