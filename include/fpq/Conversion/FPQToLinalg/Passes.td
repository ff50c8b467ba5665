//===- Passes.td - The lowering to linalg ------------------*- tablegen -*-===//

#ifndef FPQ_CONVERSION_FPQTOLINALG_PASSES_TD
#define FPQ_CONVERSION_FPQTOLINALG_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertFPQToLinalgPass : Pass<"convert-fpq-to-linalg"> {
  let summary = "Expands fpq's computing ops into linalg on their stored parts";
  let description = [{
    Rewrites them with integer and f32 arithmetic, between `fpq.disassemble` and
    `fpq.assemble`, which `--fpq-split-tensors` then removes. This defines what
    each op means: the host codec and every fast path agree with it.
  }];
  let dependentDialects = [
    "arith::ArithDialect",
    "cf::ControlFlowDialect",
    "linalg::LinalgDialect",
    "scf::SCFDialect",
    "tensor::TensorDialect",
  ];
}

#endif // FPQ_CONVERSION_FPQTOLINALG_PASSES_TD
