//===- Passes.td - The lowering to linalg ------------------*- tablegen -*-===//

#ifndef FPQ_TARGET_LINALG_PASSES_TD
#define FPQ_TARGET_LINALG_PASSES_TD

include "fpq/Builder/PassBase.td"

def ConvertFPQToLinalgPass : BuilderPass<"convert-fpq-to-linalg"> {
  let summary = "Expands fpq's computing ops into linalg on their stored parts";
  let description = [{
    Rewrites them with integer and f32 arithmetic, between `fpq.disassemble` and
    `fpq.assemble`, which `--fpq-split-tensors` then removes. This defines what
    each op means: the host codec and every fast path agree with it.
  }];
}

def SplitTensorsPass : BuilderPass<"fpq-split-tensors", "ModuleOp"> {
  let summary = "Replaces each quantized value with its stored parts";
  let description = [{
    Converts `!fpq.tensor` to builtin tensors in function signatures, calls and
    control flow, and removes `fpq.constant`, `fpq.assemble`, `fpq.disassemble`
    and `fpq.dim`. A value becomes the operands of its `fpq.assemble`. Any other
    op on quantized values must have been lowered before.
  }];
  let options = [
    Option<"keepAssertions", "keep-assertions", "bool", "false",
           "Leave `fpq.assert`, which otherwise becomes `cf.assert`">,
  ];
}

def ConvertFPQToScalingExtFPass : BuilderPass<"convert-fpq-to-scaling-extf"> {
  let summary = "Decodes MX operands with `arith.scaling_extf`";
  let description = [{
    A matmul of two becomes one `linalg.generic` of elements and scales, over
    the loops (m, n, block, k). K must be static, and whole blocks. With
    `bitcast`, six-bit operands are left as they are.
  }];
  let options = [
    Option<"bitcast", "bitcast", "std::string", "",
           "An unregistered op that reads bytes as narrow floats, such as flow.tensor.bitcast">,
  ];
}

#endif // FPQ_TARGET_LINALG_PASSES_TD
