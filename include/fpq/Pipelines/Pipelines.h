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
  /// A GPU's name, or nothing for the CPU. Only IREE takes one of AMD's.
  std::string chip = {};
  /// As `--fpq-matmul-to-device-kernels` takes them.
  int schedule = -1, splits = 0;

  /// Sets the kind from "cpu", "reference" or a chip's name.
  llvm::Error select(StringRef name);
  bool isAmd() const { return StringRef(chip).starts_with("gfx"); }
};

/// Turns `arith.scaling_extf` and TOSA's block-scaled ops into fpq's.
void buildImportScaledPipeline(OpPassManager &pm);

/// Lowers fpq to upstream dialects on tensors. The options are those of
/// `--convert-fpq-to-scaling-extf`.
void buildLowerToLinalgPipeline(OpPassManager &pm, bool scalingExtF = false,
                                StringRef bitcast = {});

/// Turns fpq's ops into `fpq.launch` and upstream ops on tensors. Unless it
/// `fuses` them into epilogues, which a GPU needs, other ops stay as they are.
void buildLowerToLaunchesPipeline(OpPassManager &pm, const Target &target,
                                  bool fuses);

/// These lower a module of kernels alone, for another host to launch.
void buildLowerKernelsPipeline(OpPassManager &pm);
void buildLowerDeviceKernelsPipeline(OpPassManager &pm);

/// Lowers a whole module to the LLVM dialect, with calls into the runtime. A
/// GPU's kernels are in a `gpu.module`, and all tensors in its memory.
void buildLowerToLLVMPipeline(OpPassManager &pm, const Target &target);

/// Registers fpq's passes and pipelines by name, once.
void registerPassesAndPipelines();

/// Registers fpq and every upstream dialect, with the interfaces that the
/// pipelines need.
void registerDialects(DialectRegistry &registry);

} // namespace mlir::fpq

#endif // FPQ_PIPELINES_PIPELINES_H
