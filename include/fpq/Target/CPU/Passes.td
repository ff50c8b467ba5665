//===- Passes.td - The lowering to CPUs --------------------*- tablegen -*-===//

#ifndef FPQ_TARGET_CPU_PASSES_TD
#define FPQ_TARGET_CPU_PASSES_TD

include "mlir/Pass/PassBase.td"

def PackWeightsPass : Pass<"fpq-pack-weights", "ModuleOp"> {
  let summary = "Gives each matmul its weight in its kernel's layout";
  let description = [{
    Inserts `fpq.pack`, and folds it for constants. A weight whose blocks fit no
    kernel is decoded to f32 at run time first, with a remark.
  }];
  let dependentDialects = ["FPQDialect"];
}

def ConvertMatmulToKernelsPass : Pass<"fpq-matmul-to-kernels", "ModuleOp"> {
  let summary = "Generates a kernel for each kind of matmul, and launches it";
  let description = [{
    Replaces each matmul whose weight `--fpq-pack-weights` has packed with two
    `fpq.launch`es: one lays out the activations, the other multiplies. Matmuls
    that differ only in N and K share their kernels.

    An elementwise `linalg.generic` that alone reads the result runs in the
    kernel's epilogue, if its other operands are scalars, rows, columns or have
    the result's shape. That covers a bias, an activation, a residual and a cast.
  }];
  let options = [Option<"fuse", "fuse", "bool", "true", "Take in that op">];
  let dependentDialects = [
    "cf::ControlFlowDialect",
    "func::FuncDialect",
    "linalg::LinalgDialect",
    "LLVM::LLVMDialect",
    "scf::SCFDialect",
    "vector::VectorDialect",
  ];
}

def ConvertQuantizeToKernelsPass : Pass<"fpq-quantize-to-kernels", "ModuleOp"> {
  let summary = "Generates kernels that rotate and quantize in one pass";
  let description = [{
    Takes each `fpq.quantize` to bare elements, or to blocks of 16 to 256 within
    a row whose size is a power of two, together with an `fpq.hadamard` before
    it. Other rotations get a kernel of their own. Zero points, nested or given
    block scales and searching rules are left to the linalg lowering.
  }];
  let dependentDialects = [
    "cf::ControlFlowDialect",
    "func::FuncDialect",
    "linalg::LinalgDialect",
    "LLVM::LLVMDialect",
    "scf::SCFDialect",
    "vector::VectorDialect",
  ];
}

def OutlineKernelsPass : Pass<"fpq-outline-kernels", "ModuleOp"> {
  let summary = "Moves each linalg op on buffers into a kernel, and launches it";
  let description = [{
    The kernel computes one tile of a parallel loop. No reduction is split, so
    results do not depend on the thread count. Equal kernels are merged, so a
    model's layers are compiled once.
  }];
  let dependentDialects = [
    "affine::AffineDialect",
    "FPQDialect",
    "linalg::LinalgDialect",
    "LLVM::LLVMDialect",
  ];
}

def VectorizeKernelsPass : Pass<"fpq-vectorize-kernels", "func::FuncOp"> {
  let summary = "Vectorizes linalg ops along their contiguous loop";
  let description = [{
    A reduction is vectorized only if its combiner is associative and
    commutative. An op with no such loop stays scalar. `exp`, `tanh` and `erf` become
    upstream's polynomials, which are within a few units in the last place.
  }];
  let dependentDialects = [
    "LLVM::LLVMDialect",
    "memref::MemRefDialect",
    "scf::SCFDialect",
    "vector::VectorDialect",
  ];
}

def KeepLoopsScalarPass : Pass<"fpq-keep-loops-scalar"> {
  let summary = "Keeps LLVM from unrolling or vectorizing any `scf.for`";
  let description = [{
    The reference target then compiles quickly, and shares less with the code that
    it checks.
  }];
  let dependentDialects = ["LLVM::LLVMDialect"];
}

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

#endif // FPQ_TARGET_CPU_PASSES_TD
