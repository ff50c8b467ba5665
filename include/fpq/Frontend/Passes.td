//===- Passes.td - Other dialects to fpq -------------------*- tablegen -*-===//

#ifndef FPQ_FRONTEND_PASSES_TD
#define FPQ_FRONTEND_PASSES_TD

include "fpq/Builder/PassBase.td"

defvar QuantDialects = ["quant::QuantDialect", "shape::ShapeDialect"];

def QuantizePass : BuilderPass<"fpq-quantize", "ModuleOp", QuantDialects> {
  let summary = "Quantizes the weights of linalg matmuls, convolutions and lookups";
  let description = [{
    Rewrites each f32, bf16 or f16 contraction that has a constant operand as an
    `fpq.matmul` or an `fpq.grouped_matmul` by an `fpq.constant`. A contraction is
    known by its indexing maps and its body, whatever op it is. Blocks run along K.
    A shared weight is quantized once, and the float copy goes when nothing else
    reads it. [The manual](../models.md) says which weights are found, and which
    keep the codes that they have.

    Each op gets a remark that says what became of it, under a label such as
    `main#3 2304x768 h.0.attn.weight`: its function, its ordinal there, NxK, its
    weight's resource key or location name, and the name in its own location.
    Convolutions and lookups count apart, as `main#conv0` and `main#lookup0`.
    `include` and `exclude` are [patterns](../accuracy.md#patterns), searched in that
    label. `exclude` wins, and a pattern that matches no label is an error. Four or
    more remarks that differ only in their numbers are folded into the first.

    The last remarks sum up all constants of the module, and list the largest that
    stay in float: up to five, of 1% of its bytes or more.

    With no `weights`, it takes [the default](../accuracy.md#the-default): NVFP4
    with searched scales, and `q6_k` for a few layers. That includes the tables of
    lookups, unless `embeddings=false`, `hadamard` or `low-rank` is given.

    `scale-rule` applies to the weights and to the activations, where it fits
    their scheme; `mse` and `four_over_six` apply to the weights alone.

    `recipe`, `hadamard` and `low-rank` are ways to [keep a model's
    accuracy](../accuracy.md#in-the-compiler).

    A weight that holds a NaN or an infinity is an error. A splat or a
    broadcast of more than 2^31 elements is left alone.
  }];
  let options = [
    Option<"weights", "weights", "std::string", [{"default"}],
           "The weights' scheme: a name, one spelled out, or default">,
    Option<"activations", "activations", "std::string", [{"none"}],
           "The scheme that activations are quantized to at run time, or none">,
    Option<"scaleRule", "scale-rule", "std::string", "",
           "How scales are chosen: floor, ceil, rceil, even, mse or four_over_six">,
    Option<"rounding", "rounding", "std::string", [{"nearest"}],
           "How weights are rounded: nearest or stochastic">,
    Option<"seed", "seed", "uint64_t", "0", "The seed of stochastic rounding">,
    Option<"recipe", "recipe", "std::string", "",
           "A file with the schemes of each layer">,
    Option<"hadamard", "hadamard", "uint32_t", "1",
           "The largest Hadamard transform to apply to weights and their inputs">,
    Option<"lowRank", "low-rank", "uint32_t", "0",
           "The rank of a bf16 branch beside each weight">,
    Option<"embeddings", "embeddings", "bool", "false",
           "Quantize the tables of lookups too, and store a tied one once">,
    Option<"include", "include", "std::string", "",
           "Quantize only the matmuls whose label matches">,
    Option<"exclude", "exclude", "std::string", "",
           "Leave alone the matmuls whose label matches">,
    Option<"runtimeWeights", "runtime-weights", "bool", "false",
           "Where no operand is constant, quantize the right-hand one at run time">,
    Option<"remarks", "remarks", "bool", "true",
           "Say what became of each matmul">,
  ];
}

def ExposeWeightsPass : BuilderPass<"fpq-expose-weights", "ModuleOp", QuantDialects> {
  let summary = "Brings each constant weight to where its product can find it";
  let description = [{
    Lowers the `quant` dialect's casts. Gives a callee that multiplies by a constant
    argument a copy of its own, with that constant in it. Stops a loop from carrying
    stacked layers that it does not change. Moves a dequantization out of the body
    of a contraction, as in `linalg.quantized_matmul`. No result changes.
    `--fpq-quantize` does this first.
  }];
}

def InstrumentPass : BuilderPass<"fpq-instrument", "ModuleOp"> {
  let summary = "Makes a float function measure its matmuls, for calibration";
  let description = [{
    Adds a last result to `entry`, with a row for each matmul by a constant: the
    largest magnitude of its input, the sum of the squares of its product, and
    then that of the product's error with the weight in each of `schemes`. The
    other results do not change. The result's attribute `fpq.layers` has the
    `name` and the `shape` of each row's weight.
  }];
  let options = [
    Option<"entry", "entry", "std::string", [{"main"}], "The function">,
    ListOption<"schemes", "schemes", "std::string", "The weights' schemes to try">,
  ];
}

def RaiseContractionsPass : BuilderPass<"fpq-raise-contractions", "ModuleOp"> {
  let summary = "Turns linalg matmuls and convolutions into fpq's products, rounding nothing";
  let description = [{
    Lets float matmuls, such as attention's, use the same kernels as quantized
    ones. A constant weight becomes an `fpq.constant` of its own float type, or of its
    own codes if it is [quantized already](../models.md#quantized-weights).
    A product with a single column, or with up to four rows and no constant,
    stays in linalg, since packing its matrix would cost more than the product.
  }];
  let options = [
    Option<"onlyQuantized", "only-quantized", "bool", "false",
           "Take only those that read codes">,
  ];
}

def RaiseAttentionPass : BuilderPass<"fpq-raise-attention"> {
  let summary = "Turns two contractions around a softmax into fpq.attention";
  let description = [{
    Follows elements through reshapes, transposes and broadcasts, so it does not
    depend on how a frontend spells or fuses the steps. It finds the scale, a soft
    cap, masks and repeated key heads, and knows a causal or windowed mask as such.
    [The manual](../attention.md#what-is-raised) says what it leaves alone.
  }];
}

def ImportAttentionPass : BuilderPass<"fpq-import-attention"> {
  let summary = "Expands the attention ops of torch-mlir and IREE into linalg";
  let description = [{
    Takes `tm_tensor.attention` and `iree_linalg_ext.attention`, in generic form.
    A row that is fully masked gives zeros.
  }];
}

def ConvertScalingExtFToFPQPass : BuilderPass<"convert-scaling-extf-to-fpq"> {
  let summary = "Replaces `arith.scaling_extf` in linalg with `fpq.dequantize`";
  let description = [{
    The scale must be E8M0, and its block is what the loops that do not index it
    run over, or what a `floordiv` of K groups. No code or scale changes. Constants are packed at compile time,
    and floats that were unpacked from bytes are read from those.
  }];
}

def ConvertTosaToFPQPass : BuilderPass<"convert-tosa-to-fpq"> {
  let summary = "Converts TOSA's block-scaled matmul and casts";
  let description = [{
    No code or scale changes, and a cast to blocks takes the `floor` rule.
  }];
}

#endif // FPQ_FRONTEND_PASSES_TD
