//===- PerfMap.h - Names the JIT's code for perf ----------------*- C++ -*-===//

#ifndef FPQ_LIB_EXECUTION_PERFMAP_H
#define FPQ_LIB_EXECUTION_PERFMAP_H

#include "llvm/ExecutionEngine/Orc/LLJIT.h"

namespace mlir::fpq {

/// If this process runs under `perf`, has `jit` list its functions in
/// /tmp/perf-PID.map, which is where `perf report` looks.
void listFunctionsForPerf(llvm::orc::LLJIT &jit);

/// The JIT's linker forgets the names of local symbols, so this makes fpq's own
/// functions hidden instead.
void exposeFunctionsToPerf(llvm::Module &code);

} // namespace mlir::fpq

#endif // FPQ_LIB_EXECUTION_PERFMAP_H
