//===- Pipelines.h - The named pipelines ------------------------*- C++ -*-===//

#ifndef FPQ_PIPELINES_PIPELINES_H
#define FPQ_PIPELINES_PIPELINES_H

#include "fpq/Kernel/Target.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassOptions.h"

namespace mlir::fpq {

/// Turns `arith.scaling_extf` and TOSA's block-scaled ops into fpq's.
void buildImportScaledPipeline(OpPassManager &pm);

/// Lowers fpq to upstream dialects on tensors. The options are those of
/// `--convert-fpq-to-scaling-extf`.
void buildLowerToLinalgPipeline(OpPassManager &pm, bool scalingExtF = false,
                                StringRef bitcast = {});

/// Records `target`, and turns all that it would plan into fpq's ops.
void buildFindProductsPipeline(OpPassManager &pm, const TargetOptions &target);

/// Plans each matmul for `target`, and packs its weight.
void buildPackWeightsPipeline(OpPassManager &pm, const TargetOptions &target);

/// Turns fpq's ops into `fpq.launch` and upstream ops on tensors. Unless it
/// `fuses` them into epilogues, other ops stay as they are.
void buildLowerToLaunchesPipeline(OpPassManager &pm,
                                  const TargetOptions &target, bool fuses);

/// Lowers a module to what `compileForIREE` hands on.
void buildLowerForIREEPipeline(OpPassManager &pm, const TargetOptions &target);

/// Lowers a whole module to the LLVM dialect, with calls into the runtime. A
/// GPU's kernels are in a `gpu.module`, and all tensors in its memory.
void buildLowerToLLVMPipeline(OpPassManager &pm, const TargetOptions &target);

/// Sets the back end of `target` from "cpu", "reference" or a chip's name.
llvm::Error selectTarget(TargetOptions &target, StringRef name,
                         bool isForIREE = false);

/// Registers fpq's passes and pipelines by name, once.
void registerPassesAndPipelines();

/// Registers fpq and every upstream dialect, with the interfaces that the
/// pipelines need.
void registerDialects(DialectRegistry &registry);

} // namespace mlir::fpq

#endif // FPQ_PIPELINES_PIPELINES_H
