//===- Pipelines.h - The named pipelines ------------------------*- C++ -*-===//

#ifndef FPQ_PIPELINES_PIPELINES_H
#define FPQ_PIPELINES_PIPELINES_H

#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassOptions.h"

namespace mlir::fpq {

/// What a module is compiled for.
struct Target {
  /// The processor and the triple, as `--fpq-set-processor` takes them. With a
  /// GPU they are the host's.
  std::string cpu = {}, triple = {};
  /// Whether to compile the linalg lowering as scalar loops on one thread, to
  /// check the kernels against.
  bool reference = false;
  /// An NVIDIA chip's name, or nothing for the CPU.
  std::string chip = {};
  /// As `--fpq-matmul-to-device-kernels` takes them.
  int schedule = -1, splits = 0;

  /// Sets the kind from "cpu", "reference" or a chip's name.
  llvm::Error select(StringRef name);
};

/// Lowers fpq to upstream dialects on tensors.
void buildLowerToLinalgPipeline(OpPassManager &pm);

/// Lowers a whole module to the LLVM dialect, with calls into the runtime. A
/// GPU's kernels are in a `gpu.module`, and all tensors in its memory.
void buildLowerToLLVMPipeline(OpPassManager &pm, const Target &target);

/// Registers fpq's passes and pipelines by name.
void registerPassesAndPipelines();

/// Registers fpq and every upstream dialect, with the interfaces that the
/// pipelines need.
void registerDialects(DialectRegistry &registry);

} // namespace mlir::fpq

#endif // FPQ_PIPELINES_PIPELINES_H
