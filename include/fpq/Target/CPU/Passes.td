//===- Passes.td - The lowering to CPUs --------------------*- tablegen -*-===//

#ifndef FPQ_TARGET_CPU_PASSES_TD
#define FPQ_TARGET_CPU_PASSES_TD

include "fpq/Builder/PassBase.td"

def VectorizeKernelsPass : BuilderPass<"fpq-vectorize-kernels", "func::FuncOp"> {
  let summary = "Vectorizes linalg ops along their contiguous loop";
  let description = [{
    A reduction is vectorized only if its combiner is associative and
    commutative. An op with no such loop stays scalar. `exp`, `tanh` and `erf` become
    upstream's polynomials, which are within a few units in the last place.
  }];
}

def ConvertLinalgToKernelsPass : BuilderPass<"fpq-linalg-to-kernels", "ModuleOp"> {
  let summary = "Moves each linalg op on tensors into a kernel, and launches it";
  let description = [{
    Builds the kernels of `-fpq-outline-kernels` before bufferization, for a host
    such as IREE that assigns the buffers itself. An op stays if it has an element
    type that hosts store differently, or an op of an unknown dialect in its body.
    A `tensor.insert_slice` becomes a kernel only if it cannot work in place.
  }];
}

def MergeMatmulLaunchesPass : BuilderPass<"fpq-merge-matmul-launches", "ModuleOp"> {
  let summary = "Runs the matmuls that read the same activations in one launch";
  let description = [{
    The projections to queries, keys and values then wait for the threads once.
    Each keeps its own weight, scales and epilogue. Where one's epilogue reads
    another, as in a gated MLP, each tile computes both in turn. No result changes.
  }];
}

def KeepLoopsScalarPass : BuilderPass<"fpq-keep-loops-scalar"> {
  let summary = "Keeps LLVM from unrolling or vectorizing any `scf.for`";
  let description = [{
    The reference target then compiles quickly, and shares less with the code that
    it checks.
  }];
}

def ConvertLaunchToCallsPass
    : BuilderPass<"fpq-launch-to-calls", "ModuleOp", ["bufferization::BufferizationDialect"]> {
  let summary = "Turns each `fpq.launch` into a parallel loop of calls";
  let description = [{
    Lowers the CPU's kernels to the LLVM dialect, and nothing else. The result
    has only upstream ops; see [the ABI](../embedding.md#kernels-only).
  }];
}

#endif // FPQ_TARGET_CPU_PASSES_TD
