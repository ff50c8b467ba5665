//===- Passes.td - The lowering to NVIDIA GPUs -------------*- tablegen -*-===//

#ifndef FPQ_TARGET_NVVM_PASSES_TD
#define FPQ_TARGET_NVVM_PASSES_TD

include "mlir/Pass/PassBase.td"

defvar KernelDialects = [
  "affine::AffineDialect",
  "cf::ControlFlowDialect",
  "FPQDialect",
  "func::FuncDialect",
  "linalg::LinalgDialect",
  "math::MathDialect",
  "memref::MemRefDialect",
  "NVVM::NVVMDialect",
  "scf::SCFDialect",
  "vector::VectorDialect",
];

def SetChipPass : Pass<"fpq-set-chip", "ModuleOp"> {
  let summary = "Records the GPU that the module is compiled for";
  let description = [{
    The passes that follow need it. `sm_90`, `sm_100` and `sm_120` mean their
    `a` variants, and a newer chip with no kernels of its own gets sm_89's.
  }];
  let options = [Option<"chip", "chip", "std::string", "", "A name such as sm_90a">];
}

def PackDeviceWeightsPass : Pass<"fpq-pack-device-weights", "ModuleOp"> {
  let summary = "Gives each matmul its weight in its tensor-core kernel's layout";
  let dependentDialects = KernelDialects;
}

def ConvertMatmulToDeviceKernelsPass : Pass<"fpq-matmul-to-device-kernels", "ModuleOp"> {
  let summary = "Generates tensor-core kernels for each matmul, and launches them";
  let description = [{
    M picks the schedule, at run time if it is dynamic. The epilogue takes in
    what it does on the CPU. A matmul that fits no tensor core becomes a linalg
    op that decodes each weight where it is used, with a remark.
  }];
  let options = [
    Option<"schedule", "schedule", "int", "-1",
           "For tuning: take this one of the schedules that fit, for any M">,
    Option<"splits", "splits", "int", "0",
           "For tuning: split K among this many thread blocks">,
  ];
  let dependentDialects = KernelDialects;
}

def ConvertQuantizeToDeviceKernelsPass : Pass<"fpq-quantize-to-device-kernels", "ModuleOp"> {
  let summary = "Generates GPU kernels that rotate, quantize and swizzle in one pass";
  let description = [{
    Takes each `fpq.quantize` to bare elements, to whole rows or matrices, or to
    blocks of 8 to 256 within a row whose size is a power of two. An
    `fpq.hadamard` of up to 256 before it, and a swizzling `fpq.pack` after it,
    join the kernel. The rest is left to the linalg lowering.
  }];
  let dependentDialects = KernelDialects;
}

def MoveBuffersToDevicePass : Pass<"fpq-move-buffers-to-device", "ModuleOp"> {
  let summary = "Puts every buffer in the GPU's global memory";
  let description = [{
    A store by the host becomes a `linalg.fill`, so that a graph can capture it.
  }];
  let dependentDialects = ["linalg::LinalgDialect", "memref::MemRefDialect"];
}

def OutlineDeviceKernelsPass : Pass<"fpq-outline-device-kernels", "ModuleOp"> {
  let summary = "Moves each linalg op on buffers into a GPU kernel, and launches it";
  let description = [{
    Each result has a thread, or for a long reduction a warp or a block, which
    combines in a fixed order.
  }];
  let dependentDialects = KernelDialects;
}

def CallDeviceRuntimePass : Pass<"fpq-call-device-runtime", "ModuleOp"> {
  let summary = "Moves kernels into a gpu.module, and has the host call the runtime";
  let description = [{
    Lowers launches, allocations, constants and the host's loads of device
    memory. The host finds the module's PTX in the symbol `fpq_gpu_image`.
  }];
  let options = [
    Option<"flatParameters", "flat-parameters", "bool", "false",
           "For another host's launches: kernels take buffers and then i32 words, not one struct">,
  ];
  let dependentDialects = ["gpu::GPUDialect", "NVVM::NVVMDialect"];
}

def LowerDeviceAssertionsPass : Pass<"fpq-lower-device-assertions", "gpu::GPUModuleOp"> {
  let summary = "Has each assertion in a kernel report to the driver";
  let description = [{
    This is the one pattern that fpq takes from `-convert-gpu-to-nvvm`, which
    would also call CUDA's library for math.
  }];
  let dependentDialects = ["cf::ControlFlowDialect", "NVVM::NVVMDialect"];
}

#endif // FPQ_TARGET_NVVM_PASSES_TD
