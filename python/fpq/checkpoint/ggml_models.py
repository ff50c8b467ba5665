"""A GGUF file's model, as Transformers has it."""

import dataclasses
import functools
import re
from typing import Any

import numpy as np

from .._errors import Error
from .._sealing import seal
from .._tensor import QuantizedTensor
from .entries import Checkpoint, Entry

LLAMA_FIELDS = {
    "hidden_size": "embedding_length",
    "intermediate_size": "feed_forward_length",
    "max_position_embeddings": "context_length",
    "num_attention_heads": "attention.head_count",
    "num_hidden_layers": "block_count",
    "rms_norm_eps": "attention.layer_norm_rms_epsilon",
}
LLAMA_NAMES = {
    "token_embd": "model.embed_tokens",
    "output_norm": "model.norm",
    "output": "lm_head",
    "attn_norm": "input_layernorm",
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    **{f"attn_{name}": f"self_attn.{name}_proj" for name in "qkv"},
    **{f"ffn_{name}": f"mlp.{name}_proj" for name in ("gate", "up", "down")},
}


LLAMA_TENSOR = re.compile(rf"(blk\.\d+\.)?({'|'.join(LLAMA_NAMES)})\.weight")


def unpair_rows(entry: Entry, heads: int) -> Any:
    """Reorders a head's rows from llama.cpp's RoPE pairs to Transformers' halves."""
    order = np.arange(entry.shape[0]).reshape(heads, -1, 2).swapaxes(1, 2).reshape(-1)
    tensor = entry.read()
    if not isinstance(tensor, QuantizedTensor):
        return tensor[order]
    parts = [seal(part[order]) if part.ndim else part for part in tensor.parts]
    return QuantizedTensor(tensor.scheme, tensor.shape, parts)


class GgufCheckpoint(Checkpoint):
    fields: dict[str, Any]

    def get_field(self, key: str, default: Any = None) -> Any:
        if (field := self.fields.get(key)) is None and default is None:
            raise Error(f"{self.path}: has no '{key}'")
        return field.contents() if field else default

    def verify_plain_llama(self) -> None:
        """Refuses a file with anything else that would change the model's results."""
        scaling = [
            key
            for key in ("llama.rope.scaling.factor", "llama.rope.scale_linear")
            if self.get_field(key, 1) not in (0, 1)
            and self.get_field("llama.rope.scaling.type", "linear") != "none"
        ]
        others = scaling + [name for name in self if not LLAMA_TENSOR.fullmatch(name)]
        is_llama = self.get_field("general.architecture") == "llama"
        if not is_llama or others or "token_embd.weight" not in self:
            raise Error(
                f"{self.path}: of GGUF's models, fpq runs a Llama with plain RoPE, no"
                " experts and no biases"
                + (f", but this has '{others[0]}'" if is_llama and others else "")
            )

    def for_transformers(self) -> Checkpoint:
        self.verify_plain_llama()
        config = {
            name: self.get_field(f"llama.{key}") for name, key in LLAMA_FIELDS.items()
        }
        heads = {"attn_q": config["num_attention_heads"]}
        heads["attn_k"] = self.get_field(
            "llama.attention.head_count_kv", heads["attn_q"]
        )
        for size in (config["hidden_size"], *heads.values()):
            if type(size) is not int or size < 1:
                raise Error(f"{self.path}: expected a positive size, but got {size}")
        config |= {
            "architectures": ["LlamaForCausalLM"],
            "model_type": "llama",
            "num_key_value_heads": heads["attn_k"],
            "head_dim": self.get_field(
                "llama.attention.key_length", config["hidden_size"] // heads["attn_q"]
            ),
            "rope_theta": self.get_field("llama.rope.freq_base", 1e4),
            "vocab_size": self["token_embd.weight"].shape[0],
            "tie_word_embeddings": "output.weight" not in self,
            "eos_token_id": self.get_field("tokenizer.ggml.eos_token_id", 2),
        }
        entries = []
        for entry in self.values():
            *place, layer, kind = entry.name.split(".")
            if layer in heads:
                if entry.shape[0] % (2 * heads[layer]):
                    raise Error(
                        f"{self.path}: tensor '{entry.name}' has rows that"
                        f" {heads[layer]} heads cannot share"
                    )
                read = functools.partial(unpair_rows, entry, heads[layer])
                entry = dataclasses.replace(entry, read=read)
            prefix = f"model.layers.{place[1]}." if place else ""
            name = f"{prefix}{LLAMA_NAMES[layer]}.{kind}"
            entries.append(dataclasses.replace(entry, name=name))
        return Checkpoint(self.path, self.method, config, entries, self.origin)
