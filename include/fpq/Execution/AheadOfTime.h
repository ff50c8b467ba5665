//===- AheadOfTime.h - Compiles a module to a file --------------*- C++ -*-===//

#ifndef FPQ_EXECUTION_AHEADOFTIME_H
#define FPQ_EXECUTION_AHEADOFTIME_H

#include "fpq/Pipelines/Pipelines.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::fpq {

/// PTX and a cubin hold a GPU's kernels alone. A shared library holds the
/// runtime, which the others need from libFPQRuntime.a.
enum class CodeFormat : uint8_t {
  LLVM,
  Assembly,
  Object,
  SharedLibrary,
  PTX,
  Cubin
};

/// Returns whether `text` is a header that fpq wrote, and that nobody edited.
bool isGeneratedHeader(StringRef text);

struct CompiledFiles {
  /// What the exports start with: `q` gives `q_main`.
  StringRef name;
  raw_ostream &code;
  /// These may be null. With no side file, the weights are part of the code.
  raw_ostream *header, *weights;
};

/// Lowers `module` in place, and exports each public function to C.
LogicalResult compileAheadOfTime(ModuleOp module, const TargetOptions &target,
                                 CodeFormat format, const CompiledFiles &files);

} // namespace mlir::fpq

#endif // FPQ_EXECUTION_AHEADOFTIME_H
