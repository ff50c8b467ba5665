"""GPT-2."""

from .._builder import ADD, Value
from .decoder import COPY, MEAN, Decoder

GELU = """%cubic = arith.constant 0.044715 : f32
%root = arith.constant 0.797884561 : f32
%half = arith.constant 0.5 : f32
%square = arith.mulf %a, %a : f32
%cube = arith.mulf %square, %a : f32
%bend = arith.mulf %cube, %cubic : f32
%bent = arith.addf %a, %bend : f32
%angle = arith.mulf %bent, %root : f32
%step = math.tanh %angle : f32
%scaled = arith.mulf %step, %half : f32
%gate = arith.addf %scaled, %half : f32
%r = arith.mulf %a, %gate : f32"""


class Gpt2(Decoder):
    prefix, table = "transformer.", "wte.weight"

    def configure(self) -> None:
        self.layers, self.width = self.count("n_layer"), self.count("n_embd")
        self.heads = self.kv_heads = self.count("n_head")
        self.head_size = self.width // self.heads
        self.epsilon = self.config.get("layer_norm_epsilon", float) or 1e-5
        self.expect("activation_function", "gelu_new", "gelu_pytorch_tanh")
        self.expect("scale_attn_weights", True)
        self.expect("scale_attn_by_inverse_layer_idx", False)

    def embed(self, tokens: Value) -> Value:
        places = self.floats(self.require("wpe.weight", None, self.width))
        x, sizes = super().embed(tokens), [self.length, self.width]
        return self.add(x, self.slice(places, ["%position", 0], sizes))

    def layer_norm(self, x: Value, layer: str) -> Value:
        sums = self.generic("tk->t", [x], COPY)
        means = self.generic("t->t", [sums], MEAN.format(size=self.width, result="%r"))
        centered = self.generic("tk,t->tk", [x, means], "%r = arith.subf %a, %b : f32")
        x = self.rms_norm(centered, layer)
        return self.generic("tk,k->tk", [x, self.vector(f"{layer}.bias", x)], ADD)

    def run_layer(self, x: Value, layer: int) -> Value:
        name, width = f"h.{layer}", self.width
        h = self.layer_norm(x, f"{name}.ln_1")
        joined = self.linear(h, f"{name}.attn.c_attn", 3 * width)
        q, k, v = (
            self.split_heads(self.slice(joined, [0, i * width], [self.length, width]))
            for i in range(3)
        )
        mixed = self.attend(q, k, v, layer)
        x = self.add(x, self.linear(mixed, f"{name}.attn.c_proj", width))
        h = self.linear(self.layer_norm(x, f"{name}.ln_2"), f"{name}.mlp.c_fc")
        h = self.generic("tk->tk", [h], GELU)
        return self.add(x, self.linear(h, f"{name}.mlp.c_proj", width))

    def run_last_norm(self, x: Value) -> Value:
        return self.layer_norm(x, "ln_f")
