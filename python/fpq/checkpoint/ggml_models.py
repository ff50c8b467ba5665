"""A GGUF file's model, as Transformers has it."""

import dataclasses
import functools
import re
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .._errors import Error, Remark
from .._sealing import seal
from .._tensor import QuantizedTensor
from .entries import Checkpoint, Entry, describe_decoded
from .ggml_configs import (
    ARCHITECTURES,
    MIXTRAL,
    ROPE_TENSORS,
    Architecture,
    read_config,
)

MODEL_NAMES = {
    "token_embd": "model.embed_tokens",
    "output_norm": "model.norm",
    "output": "lm_head",
}
LAYER_NAMES = {
    "attn_norm": "input_layernorm",
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate_inp": "mlp.gate",
    **{f"attn_{name}": f"self_attn.{name}_proj" for name in "qkv"},
    **{f"attn_{name}_norm": f"self_attn.{name}_norm" for name in "qk"},
    **{f"ffn_{name}": f"mlp.{name}_proj" for name in ("gate", "up", "down")},
    **{f"ffn_{name}_exps": f"mlp.experts.{name}_proj" for name in ("gate_up", "down")},
}
TENSOR = re.compile(r"(?:blk\.(\d+)\.)?(\w+)\.(weight|bias)")


def unpair_rows(entry: Entry, heads: int) -> Any:
    """Reorders a head's rows from llama.cpp's RoPE pairs to Transformers' halves."""
    order = np.arange(entry.shape[0]).reshape(heads, -1, 2).swapaxes(1, 2).reshape(-1)
    tensor = entry.read()
    if not isinstance(tensor, QuantizedTensor):
        return tensor[order]
    parts = [seal(part[order]) if part.ndim else part for part in tensor.parts]
    return QuantizedTensor(tensor.scheme, tensor.shape, parts)


def subtract(entry: Entry, offset: int) -> Any:
    return (entry.read_rows() - offset).astype(entry.dtype)


def fuse_experts(gate: Entry, up: Entry) -> Entry:
    kinds = {(e.shape, e.scheme, e.dtype, e.foreign) for e in (gate, up)}
    if len(kinds) > 1 or len(up.shape) != 3 or (up.scheme and up.scheme.outer):
        raise Error(f"'{gate.name}' and '{up.name}' cannot be one matrix")
    shape = up.shape[0], 2 * up.shape[1], up.shape[2]

    def read() -> Any:
        if not up.scheme:
            return np.concatenate([gate.read(), up.read()], 1)
        pairs = zip(gate.read().parts, up.read().parts, strict=True)
        return QuantizedTensor(
            up.scheme, shape, [seal(np.concatenate(p, 1)) for p in pairs]
        )

    name = up.name.replace("ffn_up_", "ffn_gate_up_")
    return dataclasses.replace(
        up, name=name, shape=shape, nbytes=2 * up.nbytes, read=read
    )


def list_weights(tensors: Mapping[str, Entry]) -> Iterator[Entry]:
    for name, entry in tensors.items():
        gate = tensors.get(name.replace("ffn_up_exps", "ffn_gate_exps"))
        up = tensors.get(name.replace("ffn_gate_exps", "ffn_up_exps"))
        if gate and gate is not entry:
            yield fuse_experts(gate, entry)
        elif name not in ROPE_TENSORS and (up is entry or not up):
            yield entry


def convert(entry: Entry, kind: Architecture, config: Mapping[str, Any]) -> Entry:
    """Refuses a tensor that would change the results of the model, but has no place."""
    match = TENSOR.fullmatch(entry.name)
    index, layer, part = match.groups() if match else (None, "", "")
    name = (LAYER_NAMES | dict(kind.names) if index else MODEL_NAMES).get(layer)
    has_bias = name and name.endswith("_proj") and not layer.endswith("_exps")
    if not name or (part == "bias" and not has_bias):
        raise Error(f"fpq has no place for '{entry.name}' in a {kind.class_name}")
    keys = {"attn_q": "num_attention_heads", "attn_k": "num_key_value_heads"}
    read = entry.read
    if kind.pairs_rows and layer in keys:
        heads = config[keys[layer]]
        if entry.shape[0] % (2 * heads):
            raise Error(
                f"tensor '{entry.name}' has rows that {heads} heads cannot share"
            )
        read = functools.partial(unpair_rows, entry, heads)
    if kind.norm_offset and layer.endswith("norm"):
        read = functools.partial(subtract, entry, kind.norm_offset)
    name = f"model.layers.{index}.{name}" if index else name
    name = name if layer.endswith("_exps") else f"{name}.{part}"
    return dataclasses.replace(entry, name=name, read=read)


class GgufCheckpoint(Checkpoint):
    fields: dict[str, Any]

    def get_field(self, key: str, default: Any = None) -> Any:
        if (field := self.fields.get(key)) is None and default is None:
            raise Error(f"has no '{key}'")
        return field.contents() if field else default

    def describe_model(self) -> tuple[dict[str, Any], list[Entry]]:
        name = str(self.get_field("general.architecture"))
        if not (kind := ARCHITECTURES.get(name)):
            raise Error(
                f"of GGUF's models, fpq runs {', '.join(ARCHITECTURES)},"
                f" but not '{name}'"
            )
        if "token_embd.weight" not in self:
            raise Error("has no tensor 'token_embd.weight'")

        def read(key: str, default: Any = None) -> Any:
            return self.get_field(f"{name}.{key}", default)

        kind = MIXTRAL if name == "llama" and read("expert_count", 0) else kind
        rope = {key: self[key].read_rows() for key in ROPE_TENSORS if key in self}
        ends = [self.get_field("tokenizer.ggml.eos_token_id", 2)]
        ends += (
            self.get_field(f"tokenizer.ggml.{x}_token_id", -1) for x in ("eot", "eom")
        )
        config = read_config(read, kind, rope) | {
            "vocab_size": self["token_embd.weight"].shape[0],
            "tie_word_embeddings": "output.weight" not in self,
            "eos_token_id": [end for end in dict.fromkeys(ends) if end != -1],
            "attention_bias": "blk.0.attn_q.bias" in self,
            "mlp_bias": "blk.0.ffn_up.bias" in self,
        }
        return config, [convert(entry, kind, config) for entry in list_weights(self)]

    def for_transformers(self) -> Checkpoint:
        try:
            config, entries = self.describe_model()
        except Error as error:
            raise Error(f"{self.path}: {error}") from None
        for note in describe_decoded(entries):
            warnings.warn(f"{self.path}: {note}", Remark, stacklevel=2)
        return Checkpoint(self.path, self.method, config, entries, self.origin)
