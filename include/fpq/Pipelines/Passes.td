//===- Passes.td - Passes that run a pipeline --------------*- tablegen -*-===//

#ifndef FPQ_PIPELINES_PASSES_TD
#define FPQ_PIPELINES_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertLaunchToCallsPass : Pass<"fpq-launch-to-calls", "ModuleOp"> {
  let summary = "Turns each `fpq.launch` into a parallel loop of calls";
  let description = [{
    Lowers the CPU's kernels to the LLVM dialect, and nothing else. The result
    has only upstream ops; see [the ABI](../embedding.md#kernels-only).
  }];
  let dependentDialects = [
    "bufferization::BufferizationDialect",
    "LLVM::LLVMDialect",
    "memref::MemRefDialect",
    "scf::SCFDialect",
  ];
}

#endif // FPQ_PIPELINES_PASSES_TD
