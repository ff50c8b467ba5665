//===- Jit.h - Links machine code into this process -------------*- C++ -*-===//

#ifndef FPQ_LIB_EXECUTION_JIT_H
#define FPQ_LIB_EXECUTION_JIT_H

#include "fpq/Target/Host/Translation.h"

#include "llvm/ExecutionEngine/Orc/LLJIT.h"

namespace mlir::fpq {

/// Compiles `translation`, whose weights stay where they are.
llvm::Expected<std::unique_ptr<llvm::orc::LLJIT>>
compileInProcess(Translation translation);

/// Links a copy of an object that was compiled for this processor.
llvm::Expected<std::unique_ptr<llvm::orc::LLJIT>>
loadInProcess(StringRef object);

} // namespace mlir::fpq

#endif // FPQ_LIB_EXECUTION_JIT_H
