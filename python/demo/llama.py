"""A Llama with a key-value cache, as the functions `prefill` and `decode`.

Both take tokens, the first one's position, and the two caches, which they update.
They return the last token's logits. No frontend exports such updates to upstream
dialects, so the linalg is written here.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import resources
from .linalg import Size, Tensor, Writer

NORM = """%count = arith.constant {size}.0 : f32
%mean = arith.divf %a, %count : f32
%epsilon = arith.constant {epsilon:e} : f32
%variance = arith.addf %mean, %epsilon : f32
%r = math.rsqrt %variance : f32"""
SCALE = """%unit = arith.mulf %a, %b : f32
%r = arith.mulf %unit, %c : f32"""
ROTATE = """%first = arith.mulf %a, %b : f32
%second = arith.mulf %c, %d : f32
%r = arith.addf %first, %second : f32"""
MASK = """%row = linalg.index 2 : index
%column = linalg.index 3 : index
%own = arith.addi %row, %position : index
%is_past = arith.cmpi ule, %column, %own : index
%factor = arith.constant {factor:.9e} : f32
%score = arith.mulf %a, %factor : f32
%never = arith.constant 0xFF800000 : f32
%r = arith.select %is_past, %score, %never : f32"""
SWIGLU = """%minus = arith.negf %a : f32
%power = math.exp %minus : f32
%one = arith.constant 1.0 : f32
%total = arith.addf %one, %power : f32
%gate = arith.divf %a, %total : f32
%r = arith.mulf %gate, %b : f32"""
LOOK_UP = """%row = arith.index_cast %a : i64 to index
%rows = arith.constant {table.shape[0]} : index
%is_row = arith.cmpi ult, %row, %rows : index
cf.assert %is_row, "a token is out of range"
%column = linalg.index 1 : index
%r = tensor.extract {table.name}[%row, %column] : {table.type}"""
ADD, COPY = "%r = arith.addf %a, %b : f32", "%r = arith.bitcast %a : f32 to f32"


@dataclass
class Config:
    layers: int
    heads: int
    kv_heads: int
    head_size: int
    rope_theta: float
    epsilon: float
    context: int = 512


def describe(model: Any) -> tuple[Config, dict[str, resources.Array]]:
    """Returns what `write` takes, of a Transformers model."""
    config, rope = model.config, model.config.rope_parameters
    weights = {name: tensor.numpy() for name, tensor in model.state_dict().items()}
    has_bias = any(name.endswith("bias") for name in weights)
    if config.model_type != "llama" or rope["rope_type"] != "default" or has_bias:
        raise SystemExit("demo: generate takes a Llama with plain RoPE and no bias")
    if config.tie_word_embeddings:
        del weights["model.embed_tokens.weight"]
    sizes = config.num_attention_heads, config.num_key_value_heads, config.head_dim
    numbers = rope["rope_theta"], config.rms_norm_eps
    return Config(config.num_hidden_layers, *sizes, *numbers), weights


class Function(Writer):
    def __init__(
        self, config: Config, weights: Mapping[str, resources.Array], length: Size
    ) -> None:
        super().__init__()
        self.config, self.weights, self.length = config, weights, length
        shape = config.layers, config.kv_heads, config.context, config.head_size
        self.caches = [Tensor("%keys", shape), Tensor("%values", shape)]

    def weight(self, name: str) -> Tensor:
        text = f"arith.constant dense_resource<{name}> :"
        return self.tensor(text, self.weights[name].shape)

    def linear(self, x: Tensor, name: str) -> Tensor:
        return self.contract("tk,nk->tn", x, self.weight(f"{name}.weight"))

    def norm(self, x: Tensor, name: str) -> Tensor:
        squares = self.generic("tk->t", [x], "%r = arith.mulf %a, %a : f32")
        body = NORM.format(size=x.shape[1], epsilon=self.config.epsilon)
        factors = self.generic("t->t", [squares], body)
        return self.generic(
            "tk,t,k->tk", [x, factors, self.weight(f"{name}.weight")], SCALE
        )

    def rotate(self, x: Tensor, group: int) -> Tensor:
        """Returns [kv_heads, group, tokens, head_size]."""
        heads, half = self.config.kv_heads, self.config.head_size // 2
        x, terms = self.split_last(x, heads, group, 2, half), []
        for side in (0, 1):
            terms.append(
                self.slice(
                    x, [0, 0, 0, side, 0], [self.length, heads, group, None, half]
                )
            )
            terms.append(
                self.slice(
                    self.weight("rope"),
                    [side, "%position", 0, 0],
                    [None, self.length, 2, half],
                )
            )
        turned = self.generic("thgd,tsd,thgd,tsd->hgtsd", terms, ROTATE)
        return self.join_last(turned, 2, 2 * half)

    def extend(self, cache: int, layer: int, x: Tensor, end: str) -> Tensor:
        """Adds `x` to a layer's cache, and returns all of that so far."""
        self.caches[cache] = self.insert(
            x, self.caches[cache], [layer, 0, "%position", 0]
        )
        sizes = [None, x.shape[0], end, x.shape[2]]
        return self.slice(self.caches[cache], [layer, 0, 0, 0], sizes)

    def attend(self, x: Tensor, layer: int, end: str) -> Tensor:
        name, config = f"model.layers.{layer}.self_attn", self.config
        heads, size = config.kv_heads, config.head_size
        q = self.rotate(self.linear(x, f"{name}.q_proj"), config.heads // heads)
        k = self.rotate(self.linear(x, f"{name}.k_proj"), 1)
        k = self.slice(k, [0, 0, 0, 0], [heads, None, self.length, size])
        v = self.split_last(self.linear(x, f"{name}.v_proj"), heads, size)
        v = self.generic("thd->htd", [v], COPY)
        k, v = self.extend(0, layer, k, end), self.extend(1, layer, v, end)

        scores = self.contract("hgtd,hsd->hgts", q, k)
        scores = self.generic("hgts->hgts", [scores], MASK.format(factor=size**-0.5))
        out = self.empty(scores.shape)
        softmax = f"linalg.softmax dimension(3) ins({scores.name} : {scores.type})"
        shares = self.tensor(f"{softmax} outs({out.name} : {out.type}) ->", out.shape)
        mixed = self.contract("hgts,hsd->hgtd", shares, v)
        mixed = self.generic("hgtd->thgd", [mixed], COPY)
        return self.linear(
            self.join_last(mixed, 3, config.heads * size), f"{name}.o_proj"
        )

    def run_layer(self, x: Tensor, layer: int, end: str) -> Tensor:
        name = f"model.layers.{layer}"
        attended = self.attend(self.norm(x, f"{name}.input_layernorm"), layer, end)
        x = self.generic("tk,tk->tk", [x, attended], ADD)
        h = self.norm(x, f"{name}.post_attention_layernorm")
        halves = [self.linear(h, f"{name}.mlp.{half}_proj") for half in ("gate", "up")]
        h = self.linear(
            self.generic("tk,tk->tk", halves, SWIGLU), f"{name}.mlp.down_proj"
        )
        return self.generic("tk,tk->tk", [x, h], ADD)

    def write(self, name: str) -> str:
        tokens = Tensor("%tokens", (self.length,), "i64")
        zero, one = (self.op(f"arith.constant {n} : index") for n in (0, 1))
        self.lines.append(f"%length = tensor.dim %tokens, {zero} : {tokens.type}")
        end = self.op("arith.addi %position, %length : index")
        tied = "model.embed_tokens.weight" not in self.weights
        table = self.weight("lm_head.weight" if tied else "model.embed_tokens.weight")
        body = LOOK_UP.format(table=table)
        x = self.generic("t->tk", [tokens], body, k=table.shape[1])
        for layer in range(self.config.layers):
            x = self.run_layer(x, layer, end)
        last = self.op(f"arith.subi %length, {one} : index")
        x = self.norm(self.slice(x, [last, 0], [1, x.shape[1]]), "model.norm")
        logits = self.linear(x, "lm_head")
        logits = self.slice(logits, [0, 0], [None, logits.shape[1]])

        cache, (keys, values) = self.caches[0].type, self.caches
        return "\n".join(
            [
                f"func.func @{name}(%tokens: {tokens.type}, %position: index,"
                f" %keys: {cache}, %values: {cache}) -> ({logits.type},"
                f" {cache} {{fpq.updates = 2}}, {cache} {{fpq.updates = 3}}) {{",
                *self.lines,
                f"  return {logits.name}, {keys.name}, {values.name}"
                f" : {logits.type}, {cache}, {cache}\n}}\n",
            ]
        )


def write(config: Config, weights: Mapping[str, resources.Array]) -> str:
    """`weights` have their Hugging Face names. A tied table is only `lm_head`."""
    half = config.head_size // 2
    angles = np.outer(
        np.arange(config.context), config.rope_theta ** -(np.arange(half) / half)
    )
    cos, sin = np.cos(angles), np.sin(angles)
    # What each half of a head adds to both.
    rope = np.array([[cos, sin], [-sin, cos]], np.float32).swapaxes(1, 2)
    weights = {**weights, "rope": rope}
    prefill = Function(config, weights, "%length").write("prefill")
    return resources.attach(
        prefill + Function(config, weights, 1).write("decode"), weights
    )
