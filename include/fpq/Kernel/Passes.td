//===- Passes.td - From ops to launches of kernels ---------*- tablegen -*-===//

#ifndef FPQ_KERNEL_PASSES_TD
#define FPQ_KERNEL_PASSES_TD

include "fpq/Builder/PassBase.td"

def PlanPass : BuilderPass<"fpq-plan", "ModuleOp"> {
  let summary = "Chooses the kernel of each matmul and attention, and writes it on the op as `#fpq.plan`";
  let description = [{
    Takes the target's fastest exact engine. A plan that is already there is
    completed and obeyed, or refused with the reason. A slow path gets a remark.
    A matmul with none takes that of the module's plan file, if `--plans` gave one.
    The passes that read plans take the default one for an op that has none.
  }];
  let options = [
    Option<"schedule", "schedule", "int", "-1",
           "For tuning: unless the op's plan has schedules, take this one of those that fit">,
    Option<"splits", "splits", "int", "0",
           "For tuning: unless the op's plan says, split K among this many thread blocks">,
  ];
}

def PackWeightsPass : BuilderPass<"fpq-pack-weights", "ModuleOp", ["NVVM::NVVMDialect"]> {
  let summary = "Gives each matmul its weight in its plan's layout";
  let description = "Inserts `fpq.pack`, and folds it for constants.";
}

def ConvertMatmulToKernelsPass
    : BuilderPass<"fpq-matmul-to-kernels", "ModuleOp", ["NVVM::NVVMDialect"]> {
  let summary = "Generates the kernels of each matmul's plan, and launches them";
  let description = [{
    The weights must be packed. On a CPU one `fpq.launch` lays out the activations
    and another multiplies, and matmuls that differ only in N and K share kernels.

    An elementwise `linalg.generic` that alone reads the result runs in the
    kernel's epilogue, if its other operands are scalars, rows, columns or have
    the result's shape. That covers a bias, an activation, a residual and a cast.
    On a CPU, such an op before the matmul runs where the activations are laid out,
    and so does their quantization to blocks of up to 32. That covers a norm's
    scaling.
  }];
  let options = [Option<"fuse", "fuse", "bool", "true", "Fuse those ops">];
}

def ConvertAttentionToKernelsPass
    : BuilderPass<"fpq-attention-to-kernels", "ModuleOp", ["NVVM::NVVMDialect"]> {
  let summary = "Generates the kernels of each attention's plan, and launches them";
  let description = [{
    The kernels read a slice of a cache where it lies. An attention with no
    kernel, as for a dynamic head size, becomes linalg, with a remark.
  }];
}

def ConvertQuantizeToKernelsPass
    : BuilderPass<"fpq-quantize-to-kernels", "ModuleOp", ["NVVM::NVVMDialect"]> {
  let summary = "Generates kernels that rotate and quantize in one pass";
  let description = [{
    Takes each `fpq.quantize` to bare elements, or to blocks within a row whose size
    is a power of two from 16 to 256, and fuses an `fpq.hadamard` before it. A GPU
    also takes blocks of 8 and whole rows or matrices, fuses a swizzling `fpq.pack`,
    and rotates runs of up to 256. Zero points, nested or given block scales and,
    on a GPU, searching rules are left to the linalg lowering.
  }];
}

def OutlineKernelsPass : BuilderPass<"fpq-outline-kernels", "ModuleOp", ["NVVM::NVVMDialect"]> {
  let summary = "Moves each linalg op on buffers into a kernel, and launches it";
  let description = [{
    On a CPU the kernel computes one tile of a parallel loop, and no reduction is
    split. On a GPU each result has a thread, or for a long reduction a warp or a
    block, which combines in a fixed order. Equal kernels are merged, so a model's
    layers are compiled once.
  }];
}

def ProfileLaunchesPass : BuilderPass<"fpq-profile-launches", "ModuleOp"> {
  let summary = "Times each launch, for `fpq-run --profile`";
  let description = [{
    Calls `fpqStartTimer` before each `fpq.launch` on buffers, and `fpqStopTimer`
    with its number after it. The module's attribute `fpq.launches` has each one's
    kernel, location, plan and layer. The layer is the names of the weights that it
    reads, or else the name in its location.
  }];
}

#endif // FPQ_KERNEL_PASSES_TD
