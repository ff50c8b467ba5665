//===- Passes.td - Passes that the targets share -----------*- tablegen -*-===//

#ifndef FPQ_CONVERSION_COMMON_PASSES
#define FPQ_CONVERSION_COMMON_PASSES

include "mlir/Pass/PassBase.td"

def DecomposePass : Pass<"fpq-decompose"> {
  let summary = "Expands composite tensor and linalg ops into plain linalg";
  let description = [{
    Applies upstream's decompositions of `linalg.softmax`, `linalg.pack`,
    `linalg.unpack`, `tensor.concat` and `tensor.pad`, and makes
    `tensor.reshape` a collapse and an expansion.
  }];
  let dependentDialects = [
    "affine::AffineDialect",
    "linalg::LinalgDialect",
    "tensor::TensorDialect",
  ];
}

def FuseElementwisePass : Pass<"fpq-fuse-elementwise"> {
  let summary = "Fuses linalg ops where that repeats no real work";
  let description = [{
    Applies upstream's elementwise fusion to a producer that is cheap to repeat,
    such as a broadcast or a cast, or whose every element is then computed once.
  }];
  let dependentDialects = [
    "affine::AffineDialect",
    "linalg::LinalgDialect",
    "tensor::TensorDialect",
  ];
}

def GuardBuffersPass : Pass<"fpq-guard-buffers", "ModuleOp"> {
  let summary = "Keeps compiled code within its buffers, and off its arguments";
  let description = [{
    Checks at run time that the dynamic sizes of a linalg op's operands agree,
    and that casts, reshapes and slices fit their sources. Marks the tensor
    arguments of public functions as not writable, unless they say otherwise.
  }];
  let dependentDialects = [
    "bufferization::BufferizationDialect",
    "cf::ControlFlowDialect",
    "tensor::TensorDialect",
  ];
}

def SplitEmptyTensorsPass : Pass<"fpq-split-empty-tensors"> {
  let summary = "Limits how many ops share one `tensor.empty`";
  let description = [{
    After CSE, all of a model's layers write into the same few empty tensors.
    One-Shot Bufferize takes time that is cubic in the uses of each.
  }];
}

def ConvertCopiesPass : Pass<"fpq-convert-copies"> {
  let summary = "Turns memref.copy into linalg.copy";
  let description = [{
    A copy is then compiled like any other op. Upstream lowers a strided one to a
    call of a slow library function.
  }];
  let dependentDialects = ["linalg::LinalgDialect"];
}

def DeallocatePass : Pass<"fpq-deallocate", "ModuleOp"> {
  let summary = "Upstream's ownership-based deallocation, outside kernels";
  let description = [{
    A kernel allocates nothing, and upstream's pass refuses its intrinsics, whose
    effects it does not know.
  }];
  let dependentDialects = [
    "bufferization::BufferizationDialect",
    "memref::MemRefDialect",
    "scf::SCFDialect",
  ];
}

def ExpandViewsPass : Pass<"fpq-expand-views"> {
  let summary = "Upstream's expand-strided-metadata, for any dynamic sizes";
  let description = [{
    Upstream's pass crashes on a `memref.expand_shape` that splits a dimension
    into several of dynamic size.
  }];
  let dependentDialects = ["affine::AffineDialect", "memref::MemRefDialect"];
}

def KeepRoundingsPass : Pass<"fpq-keep-roundings"> {
  let summary = "Has each emulated bf16 op round its result";
  let description = [{
    Upstream's emulation lets a rounding cancel against the next op's widening.
    A result would then depend on what was fused, and differ between targets.
  }];
}

def UpdateArgumentsPass : Pass<"fpq-update-arguments", "ModuleOp"> {
  let summary = "Has each result that is marked `fpq.updates` land in its argument";
  let description = [{
    With `{fpq.updates = 2}`, argument 2 is the caller's to lose, and holds the
    result after the call. A key-value cache is then updated in place.
  }];
  let dependentDialects = ["bufferization::BufferizationDialect"];
}

def DropUpdatedResultsPass : Pass<"fpq-drop-updated-results", "ModuleOp"> {
  let summary = "After bufferization, removes the results that are in arguments";
}

#endif // FPQ_CONVERSION_COMMON_PASSES
