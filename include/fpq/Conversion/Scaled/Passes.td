//===- Passes.td - Other dialects' block scales ------------*- tablegen -*-===//

#ifndef FPQ_CONVERSION_SCALED_PASSES_TD
#define FPQ_CONVERSION_SCALED_PASSES_TD

include "mlir/Pass/PassBase.td"

defvar ScaledDialects = [
  "cf::ControlFlowDialect",
  "FPQDialect",
  "linalg::LinalgDialect",
];

def ConvertScalingExtFToFPQPass : Pass<"convert-scaling-extf-to-fpq"> {
  let summary = "Replaces `arith.scaling_extf` in linalg with `fpq.dequantize`";
  let description = [{
    The scale must be E8M0, and its block is what the loops that do not index it
    run over. No code or scale changes. Constants are packed at compile time,
    and floats that were unpacked from bytes are read from those.
  }];
  let dependentDialects = ScaledDialects;
}

def ConvertTosaToFPQPass : Pass<"convert-tosa-to-fpq"> {
  let summary = "Converts TOSA's block-scaled matmul and casts";
  let description = [{
    No code or scale changes, and a cast to blocks takes the `floor` rule.
  }];
  let dependentDialects = ScaledDialects;
}

def ConvertFPQToScalingExtFPass : Pass<"convert-fpq-to-scaling-extf"> {
  let summary = "Decodes MX operands with `arith.scaling_extf`";
  let description = [{
    A matmul of two becomes one `linalg.generic` of elements and scales, over
    the loops (m, n, block, k). K must be static, and whole blocks.
  }];
  let options = [
    Option<"bitcast", "bitcast", "std::string", "",
           "An unregistered op that reads bytes as narrow floats, such as flow.tensor.bitcast">,
  ];
  let dependentDialects = ScaledDialects;
}

#endif // FPQ_CONVERSION_SCALED_PASSES_TD
