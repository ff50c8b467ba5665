"""Llama, and the models that differ from it only in their biases."""

import numpy as np

from .._builder import Value
from .._types import Array
from .decoder import Decoder

ROTATE = """%first = arith.mulf %a, %b : f32
%second = arith.mulf %c, %d : f32
%r = arith.addf %first, %second : f32"""
SWIGLU = """%minus = arith.negf %a : f32
%power = math.exp %minus : f32
%one = arith.constant 1.0 : f32
%total = arith.addf %one, %power : f32
%gate = arith.divf %a, %total : f32
%r = arith.mulf %gate, %b : f32"""


class Llama(Decoder):
    prefix, table = "model.", "embed_tokens.weight"

    def configure(self) -> None:
        self.layers = self.count("num_hidden_layers")
        self.width = self.count("hidden_size")
        self.heads = self.count("num_attention_heads")
        self.kv_heads = self.count("num_key_value_heads", self.heads)
        self.head_size = self.count("head_dim", self.width // self.heads)
        self.epsilon = self.config.get("rms_norm_eps", float) or 1e-6
        self.expect("hidden_act", "silu")
        window = self.config.get("sliding_window", int)
        slides = self.config.fields.get("use_sliding_window", True)
        if window and window < self.context and slides:
            raise self.config.complain(
                f"the context may be at most the sliding window, {window}"
            )
        angles = np.outer(np.arange(self.context), self.get_frequencies())
        cos, sin = np.cos(angles), np.sin(angles)
        # What each half of a head adds to both.
        rotation = np.array([[cos, sin], [-sin, cos]], np.float32)
        self.tables["rope"] = rotation.swapaxes(1, 2)

    def get_frequencies(self) -> Array:
        rope = self.config.get_section("rope_scaling")
        if not rope.fields:
            rope = self.config.get_section("rope_parameters")
        theta = rope.get("rope_theta", float) or self.config.get("rope_theta", float)
        exponents = np.arange(0, self.head_size, 2) / self.head_size
        frequencies: Array = (theta or 1e4) ** -exponents
        kind = rope.get("rope_type", str) or rope.get("type", str) or "default"
        if kind == "default":
            return frequencies
        if kind != "llama3":
            raise rope.complain(
                f"fpq exports the default RoPE and llama3's, but not '{kind}'"
            )
        context = rope.require("original_max_position_embeddings", int)
        turns = frequencies * context / (2 * np.pi)
        bounds = [rope.require(f"{end}_freq_factor", float) for end in ("low", "high")]
        frequencies *= np.interp(turns, bounds, [1 / rope.require("factor", float), 1])
        return frequencies

    def rotate(self, x: Value, heads: int) -> Value:
        """Returns [heads, tokens, head_size]."""
        half = self.head_size // 2
        x, terms = self.split_last(x, heads, 2, half), []
        rope = self.resource("rope", self.tables["rope"].shape)
        for side in (0, 1):
            sizes = [self.length, heads, None, half]
            terms.append(self.slice(x, [0, 0, side, 0], sizes))
            sizes = [None, self.length, 2, half]
            terms.append(self.slice(rope, [side, "%position", 0, 0], sizes))
        turned = self.generic("thd,tsd,thd,tsd->htsd", terms, ROTATE)
        return self.join_last(turned, 2, 2 * half)

    def run_attention(self, x: Value, layer: int) -> Value:
        name, counts = f"layers.{layer}.self_attn", (self.heads, *[self.kv_heads] * 2)
        q, k, v = (
            self.linear(x, f"{name}.{each}_proj", heads * self.head_size)
            for each, heads in zip("qkv", counts, strict=True)
        )
        q, k = self.rotate(q, self.heads), self.rotate(k, self.kv_heads)
        mixed = self.attend(q, k, self.split_heads(v), layer)
        return self.linear(mixed, f"{name}.o_proj", self.width)

    def run_layer(self, x: Value, layer: int) -> Value:
        name, size = f"layers.{layer}", self.count("intermediate_size")
        h = self.rms_norm(x, f"{name}.input_layernorm")
        x = self.add(x, self.run_attention(h, layer))
        h = self.rms_norm(x, f"{name}.post_attention_layernorm")
        halves = [
            self.linear(h, f"{name}.mlp.{half}_proj", size) for half in ("gate", "up")
        ]
        h = self.generic("tk,tk->tk", halves, SWIGLU)
        return self.add(x, self.linear(h, f"{name}.mlp.down_proj", self.width))

    def run_last_norm(self, x: Value) -> Value:
        return self.rms_norm(x, "norm")
