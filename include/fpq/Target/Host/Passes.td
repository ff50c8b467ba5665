//===- Passes.td - The code that calls kernels -------------*- tablegen -*-===//

#ifndef FPQ_TARGET_HOST_PASSES_TD
#define FPQ_TARGET_HOST_PASSES_TD

include "mlir/Pass/PassBase.td"

def SetProcessorPass : Pass<"fpq-set-processor", "ModuleOp"> {
  let summary = "Records the processor that the module is compiled for";
  let description = [{
    Later passes choose their instructions by it. Without it they take the host.
  }];
  let options = [
    Option<"cpu", "cpu", "std::string", "",
           "A processor's LLVM name, or host. By default the host, or under "
           "another triple its baseline">,
    Option<"triple", "triple", "std::string", "",
           "The target triple. By default the host's">,
  ];
}

def MoveBF16AsIntegersPass : Pass<"fpq-move-bf16-as-integers", "ModuleOp"> {
  let summary = "Loads, stores, selects and shuffles bf16 as i16";
  let description = [{
    On a processor without bf16 instructions, LLVM takes a vector of bf16 apart
    to move it, which is slow to compile and to run.
  }];
}

def CallRuntimePass : Pass<"fpq-call-runtime", "ModuleOp"> {
  let summary = "Lowers fpq.launch and assertions to calls of the runtime";
  let description = [{
    Runs after structured control flow is gone. A failed assertion reports its
    location and message through `fpqFail`, where upstream's lowering aborts.
  }];
  let dependentDialects = ["LLVM::LLVMDialect"];
}

def FinalizeLLVMPass : Pass<"fpq-finalize-llvm", "ModuleOp"> {
  let summary = "Readies a module in the LLVM dialect for its processor";
  let description = [{
    Gives each function the processor and its features, hides private ones, and
    routes allocation to the runtime. Any op of another dialect is an error.
  }];
}

#endif // FPQ_TARGET_HOST_PASSES_TD
