//===- Passes.td - Passes that all targets need ------------*- tablegen -*-===//

#ifndef FPQ_TRANSFORMS_PASSES_TD
#define FPQ_TRANSFORMS_PASSES_TD

include "fpq/Builder/PassBase.td"

def DecomposePass : BuilderPass<"fpq-decompose"> {
  let summary = "Expands composite tensor and linalg ops into plain linalg";
  let description = [{
    Applies upstream's decompositions of `linalg.softmax`, `linalg.pack`,
    `linalg.unpack`, `tensor.concat` and `tensor.pad`, and makes
    `tensor.reshape` a collapse and an expansion. `tensor.bitcast` and
    `ml_program.global_load_const`, which do not bufferize, become their plain
    forms. `arith.truncf` in a rounding mode becomes one to nearest even, and a
    correction.
  }];
}

def SinkTransposesPass : BuilderPass<"fpq-sink-transposes"> {
  let summary = "Keeps the channels last from one convolution to the next";
  let description = [{
    An `fpq.matmul` gives its columns last, so a convolution with its channels first
    ends in a transpose. This moves that past elementwise ops, reductions, pools,
    depthwise convolutions, pads and concatenations, until it cancels against the
    next convolution's. No result changes, beyond the order of a sum.
  }];
}

def FuseElementwisePass : BuilderPass<"fpq-fuse-elementwise"> {
  let summary = "Fuses linalg ops where that repeats no real work";
  let description = [{
    Applies upstream's elementwise fusion to a producer that is cheap to repeat,
    such as a broadcast or a cast, or whose every element is then computed once.
  }];
}

def LegalizePass : BuilderPass<"fpq-legalize", "", ["index::IndexDialect"]> {
  let summary = "Rewrites ops that upstream would lower with another meaning";
  let description = [{
    A linalg op that writes only some elements keeps the others. A negative
    padding crops. `scf.index_switch` compares all 64 bits. A `memref.alloca` that
    may not fit the stack moves to the heap. Affine ops and `vector.mask` are
    lowered, with no folding. The tensor of a buffer that torch-mlir's loops fill is
    taken after them, and a buffer that they read is a copy of its tensor. A resource
    of one element becomes an inline constant.
  }];
}

def GuardBuffersPass
    : BuilderPass<"fpq-guard-buffers", "ModuleOp", ["bufferization::BufferizationDialect"]> {
  let summary = "Keeps compiled code within its buffers, and off its arguments";
  let description = [{
    Checks at run time that the dynamic sizes of an op's operands agree, that
    slices, windows, casts, reshapes and indices stay within their tensors, and
    that no size is negative or too large. An index in a linalg body is checked
    before the op, unless it is new in every iteration. Marks the tensor arguments
    of public functions as not writable, unless they say otherwise.
  }];
}

def GuardDivisionsPass : BuilderPass<"fpq-guard-divisions"> {
  let summary = "Makes an integer division that would trap an error";
  let description = [{
    A divisor of zero, or a quotient that overflows, would end the host's process.
    It checks ops on scalars and vectors, and none whose divisor is a safe constant.
  }];
}

def ConvertElementwisePass : BuilderPass<"fpq-convert-elementwise"> {
  let summary = "Upstream's convert-elementwise-to-linalg, but not of whole-tensor selects";
  let description = [{
    A select by one condition stays, since its tensors may differ in size.

    Two kinds of op are unsafe on tensors, and are converted before any folding.
    A division needs a body for its check. An op on dynamic shapes, such as
    `x - x`, would fold to a constant of dynamic shape, which has no buffer.
  }];
  let options = [
    Option<"onlyUnsafe", "only-unsafe", "bool", "false",
           "Convert only the ops that are unsafe on tensors">,
  ];
}

def FoldUnitDimsPass : BuilderPass<"fpq-fold-unit-dims"> {
  let summary = "Upstream's linalg-fold-unit-extent-dims, but not on windows";
  let description = [{
    With `i` gone from `2 * i + k`, the loop over `k` would take its size from an
    input that is longer than the window. An output that the op reads becomes an
    input only if the op then writes all of it.
  }];
}

def VerifyBufferizablePass : Pass<"fpq-verify-bufferizable"> {
  let summary = "Names an op on tensors that has no lowering, and its dialect";
}

def SplitEmptyTensorsPass : Pass<"fpq-split-empty-tensors"> {
  let summary = "Limits how many ops share one `tensor.empty`";
  let description = [{
    After CSE, all of a model's layers write into the same few empty tensors.
    One-Shot Bufferize takes time that is cubic in the uses of each.
    One of rank 0 becomes an allocation, whose layout it then need not guess.
  }];
  let dependentDialects = ["bufferization::BufferizationDialect"];
}

def CopyStridedViewsPass : BuilderPass<"fpq-copy-strided-views"> {
  let summary = "Copies a view with gaps that is cast to a contiguous buffer";
  let description = [{
    One-Shot Bufferize takes all dynamic strides to be alike, so it only casts a
    slice of dynamic size that a function returns or passes on. Whether the slice
    has gaps is tested at run time.
  }];
}

def SeparateResultsPass : BuilderPass<"fpq-separate-results", "ModuleOp"> {
  let summary = "Copies a callee's result that shares a buffer with another";
  let description = [{
    One-Shot Bufferize assumes that a call's results do not alias, so the caller may
    write to one in place while it still needs the other.
  }];
}

def ConvertCopiesPass : BuilderPass<"fpq-convert-copies"> {
  let summary = "Turns memref.copy into linalg.copy";
  let description = [{
    A copy is then compiled like any other op. Upstream lowers a strided one to a
    call of a slow library function.
  }];
}

def DeallocatePass
    : BuilderPass<"fpq-deallocate", "ModuleOp", ["bufferization::BufferizationDialect"]> {
  let summary = "Upstream's ownership-based deallocation, outside kernels";
  let description = [{
    A kernel allocates nothing, and upstream's pass refuses its intrinsics, whose
    effects it does not know.
  }];
}

def PlanBuffersPass : BuilderPass<"fpq-plan-buffers"> {
  let summary = "Places a block's small, static buffers in one allocation";
  let description = [{
    Runs after deallocation. Buffers that are never alive together share memory, so
    decoding a token allocates once, and not for each op.
  }];
  let options = [
    Option<"maxBytes", "max-bytes", "int64_t", "1048576",
           "Beside the work on a larger buffer its allocation is nothing, and it would hold its memory for the whole call">,
  ];
}

def ExpandViewsPass : BuilderPass<"fpq-expand-views"> {
  let summary = "Upstream's expand-strided-metadata, for any dynamic sizes";
  let description = [{
    Upstream's pass crashes on a `memref.expand_shape` that splits a dimension
    into several of dynamic size.
  }];
}

def KeepRoundingsPass : Pass<"fpq-keep-roundings"> {
  let summary = "Has each emulated bf16 op round its result";
  let description = [{
    Upstream's emulation lets a rounding cancel against the next op's widening.
    A result would then depend on what was fused, and differ between targets.
  }];
}

def UpdateArgumentsPass
    : BuilderPass<"fpq-update-arguments", "ModuleOp", ["bufferization::BufferizationDialect"]> {
  let summary = "Lets the arguments that `fpq.updates` names be written";
  let description = [{
    With `{fpq.updates = 2}`, argument 2 may be overwritten, and holds the
    result after the call. A key-value cache is then updated in place. A call from
    within the module changes no argument.
  }];
}

def DropUpdatedResultsPass : BuilderPass<"fpq-drop-updated-results", "ModuleOp"> {
  let summary = "After bufferization, moves results into their arguments";
  let description = [{
    Copies a result unless it is in its argument already, and first any other
    result that this would overwrite. Checks at run time that an updated argument
    overlaps no other. That check, and all others of the arguments' sizes and of
    scalars, come before the first write.
  }];
}

def ExpandDeviceMathPass : BuilderPass<"fpq-expand-device-math"> {
  let summary = "Expands math ops, so that kernels need no library";
  let description = [{
    Uses upstream's polynomials, which take floats of up to 32 bits. What is
    left without an instruction is an error. It serves GPUs, and IREE's CPU
    executables, which have no C library.
  }];
}

#endif // FPQ_TRANSFORMS_PASSES_TD
