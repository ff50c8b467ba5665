//===- Passes.td - The lowering to NVIDIA GPUs -------------*- tablegen -*-===//

#ifndef FPQ_TARGET_NVVM_PASSES_TD
#define FPQ_TARGET_NVVM_PASSES_TD

include "fpq/Builder/PassBase.td"

def SetChipPass : Pass<"fpq-set-chip", "ModuleOp"> {
  let summary = "Records the GPU that the module is compiled for";
  let description = [{
    The passes that follow need it. A name such as `sm_90` means its `a`
    variant, and a newer chip with no kernels of its own gets sm_89's.
  }];
  let options = [Option<"chip", "chip", "std::string", "", "A name such as sm_90a">];
}

def CastActivationsPass : BuilderPass<"fpq-cast-activations", "ModuleOp"> {
  let summary = "Turns a matmul's quantization to bf16 or f16 into an elementwise op";
  let description = [{
    That op then fuses with the one before it, such as a norm or another matmul's
    epilogue, and needs no launch of its own.
  }];
}

def MoveBuffersToDevicePass : Pass<"fpq-move-buffers-to-device", "ModuleOp"> {
  let summary = "Puts every buffer in the GPU's global memory";
  let description = [{
    A store by the host becomes a `linalg.fill`, so that a graph can capture it.
  }];
  let dependentDialects = ["linalg::LinalgDialect", "memref::MemRefDialect"];
}

def FuseChainsPass : BuilderPass<"fpq-fuse-chains", "ModuleOp", ["NVVM::NVVMDialect"]> {
  let summary = "Runs adjacent linalg ops on buffers in one kernel";
  let description = [{
    The ops around a reduction along rows, as in a norm or a softmax, get a thread
    block for each row. Ops of up to 16,384 points, as for one token, share a single
    block. A barrier follows each op.
  }];
}

def SinkScalarsPass : BuilderPass<"fpq-sink-scalars", "ModuleOp", ["NVVM::NVVMDialect"]> {
  let summary = "Has kernels read an integer argument that is on the device";
  let description = [{
    The host would wait for the stream to read an argument of one element, such as a
    token's position, and a graph could not capture that. This moves the load, and
    what follows from it, into the kernels. Its assertions get a kernel of their own.
    A function in which a grid or an allocation depends on one is left alone.
  }];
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
