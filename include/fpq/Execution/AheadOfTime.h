//===- AheadOfTime.h - Compiles a module to a file --------------*- C++ -*-===//

#ifndef FPQ_EXECUTION_AHEADOFTIME_H
#define FPQ_EXECUTION_AHEADOFTIME_H

#include "fpq/Pipelines/Pipelines.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::fpq {

enum class CodeFormat : uint8_t { LLVM, Assembly, Object, PTX, Cubin };

/// Lowers `module` in place, and writes its code and weights to `os`. Each
/// public function `f` is exported as `_mlir_ciface_f`, in MLIR's convention
/// for C. The code calls the runtime library. PTX and a cubin hold a GPU's
/// kernels alone.
LogicalResult compileAheadOfTime(ModuleOp module, const Target &target,
                                 CodeFormat format, raw_ostream &os);

} // namespace mlir::fpq

#endif // FPQ_EXECUTION_AHEADOFTIME_H
