//===- Pipelines.h - The named pipelines ------------------------*- C++ -*-===//

#ifndef FPQ_PIPELINES_PIPELINES_H
#define FPQ_PIPELINES_PIPELINES_H

#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassOptions.h"

namespace mlir::fpq {

struct LowerToCPUOptions : PassPipelineOptions<LowerToCPUOptions> {
  Option<std::string> cpu{
      *this, "cpu",
      llvm::cl::desc("A processor's LLVM name, or host (the default)")};
  Option<std::string> triple{
      *this, "triple",
      llvm::cl::desc("The target triple. By default the host's")};
  Option<bool> reference{
      *this, "reference",
      llvm::cl::desc(
          "Compile --fpq-lower-to-linalg's output as scalar loops on "
          "one thread, to check the kernels against")};
};

/// Lowers fpq to upstream dialects on tensors.
void buildLowerToLinalgPipeline(OpPassManager &pm);

/// Lowers a whole module to the LLVM dialect, with calls into the runtime.
void buildLowerToCPUPipeline(OpPassManager &pm,
                             const LowerToCPUOptions &options);

/// Registers fpq's passes and pipelines by name.
void registerPassesAndPipelines();

/// Registers fpq and every upstream dialect, with the interfaces that the
/// pipelines need.
void registerDialects(DialectRegistry &registry);

} // namespace mlir::fpq

#endif // FPQ_PIPELINES_PIPELINES_H
