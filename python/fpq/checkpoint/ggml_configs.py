"""A GGUF file's fields, as a configuration of Transformers'."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._errors import Error
from .._types import Array

#: Reads a field of the architecture, which is required unless there is a default.
Reader = Callable[..., Any]
# A frequency that is divided by this rotates nothing.
UNROTATED = 1e30


class Architecture(NamedTuple):
    model_type: str
    class_name: str
    #: The GGUF field for each key of the configuration, beside `SHARED_FIELDS`.
    fields: Mapping[str, str] = {}
    constants: Mapping[str, Any] = {}
    #: Transformers' name for each of GGUF's layers that `ggml_models` lacks.
    names: Mapping[str, str] = {}
    #: Whether a head's rows of queries and keys are in RoPE's pairs, not its halves.
    pairs_rows: bool = False
    #: What has been added to the weights of its norms.
    norm_offset: int = 0


SHARED_FIELDS = {
    "hidden_size": "embedding_length",
    "intermediate_size": "feed_forward_length",
    "max_position_embeddings": "context_length",
    "num_attention_heads": "attention.head_count",
    "num_hidden_layers": "block_count",
    "rms_norm_eps": "attention.layer_norm_rms_epsilon",
}
EXPERTS = {
    "num_local_experts": "expert_count",
    "num_experts_per_tok": "expert_used_count",
}
GRANITE = {
    "attention_multiplier": "attention.scale",
    "embedding_multiplier": "embedding_scale",
    "logits_scaling": "logit_scale",
    "residual_multiplier": "residual_scale",
}
GRANITE_EXPERTS = {
    "ffn_gate_inp": "block_sparse_moe.router",
    "ffn_gate_up_exps": "block_sparse_moe.experts.gate_up_proj",
    "ffn_down_exps": "block_sparse_moe.experts.down_proj",
}
WINDOW = {"sliding_window": "attention.sliding_window"}
SOFT_CAPS = {
    "attn_logit_softcapping": "attn_logit_softcapping",
    "final_logit_softcapping": "final_logit_softcapping",
}
GEMMA_NORMS = {
    "post_attention_norm": "post_attention_layernorm",
    "ffn_norm": "pre_feedforward_layernorm",
    "post_ffw_norm": "post_feedforward_layernorm",
}
# GGUF calls a Llama with experts a Llama too.
MIXTRAL = Architecture("mixtral", "MixtralForCausalLM", EXPERTS, pairs_rows=True)
ARCHITECTURES = {
    "gemma2": Architecture(
        "gemma2",
        "Gemma2ForCausalLM",
        WINDOW | SOFT_CAPS,
        names=GEMMA_NORMS,
        norm_offset=1,
    ),
    "gemma3": Architecture(
        "gemma3_text", "Gemma3ForCausalLM", WINDOW, names=GEMMA_NORMS, norm_offset=1
    ),
    "granite": Architecture("granite", "GraniteForCausalLM", GRANITE, pairs_rows=True),
    "granitemoe": Architecture(
        "granitemoe",
        "GraniteMoeForCausalLM",
        GRANITE | EXPERTS,
        names=GRANITE_EXPERTS,
        pairs_rows=True,
    ),
    "llama": Architecture("llama", "LlamaForCausalLM", pairs_rows=True),
    "phi3": Architecture(
        "phi3",
        "Phi3ForCausalLM",
        constants={"pad_token_id": None},
        names={"attn_qkv": "self_attn.qkv_proj", "ffn_up": "mlp.gate_up_proj"},
    ),
    "qwen2": Architecture("qwen2", "Qwen2ForCausalLM"),
    "qwen3": Architecture("qwen3", "Qwen3ForCausalLM"),
    "qwen3moe": Architecture(
        "qwen3_moe",
        "Qwen3MoeForCausalLM",
        EXPERTS | {"moe_intermediate_size": "expert_feed_forward_length"},
        {"norm_topk_prob": True},
    ),
}
# The depths of the Gemmas whose scores are scaled by the width, not the head's size.
GEMMA_27B_LAYERS = {"gemma2": 46, "gemma3_text": 62}
ROPE_TENSORS = (
    "rope_freqs.weight",
    "rope_factors_short.weight",
    "rope_factors_long.weight",
)


def read_scaling(read: Reader) -> dict[str, Any]:
    factor = read("rope.scaling.factor", 0) or read("rope.scale_linear", 0) or 1
    kind = read("rope.scaling.type", "linear")
    if kind in ("none", "longrope") or factor == 1:
        return {"rope_type": "default"}
    if kind == "linear":
        return {"rope_type": kind, "factor": factor}
    if kind != "yarn" or read("rope.scaling.yarn_log_multiplier", 0):
        raise Error(f"fpq does not read its kind of RoPE scaling, '{kind}'")
    return {
        "rope_type": kind,
        "factor": factor,
        "original_max_position_embeddings": read(
            "rope.scaling.original_context_length", read("context_length")
        ),
        "beta_fast": read("rope.scaling.yarn_beta_fast", 32.0),
        "beta_slow": read("rope.scaling.yarn_beta_slow", 1.0),
    }


def read_rope(
    read: Reader, kind: Architecture, head_size: int, tensors: Mapping[str, Array]
) -> dict[str, Any]:
    """LongRoPE has a divisor for each frequency, so it can stand for GGUF's tensors."""
    base, rotated = read("rope.freq_base", 1e4), read("rope.dimension_count", head_size)
    rope = read_scaling(read) | {"rope_theta": base}
    if type(rotated) is not int or not 0 < rotated <= head_size or rotated % 2:
        raise Error(f"heads of {head_size} cannot rotate {rotated} of their elements")
    is_partial = rotated < head_size
    if is_partial and kind.model_type == "phi3":
        rope["partial_rotary_factor"], is_partial = rotated / head_size, False
    if not tensors and not is_partial:
        return rope
    if rope["rope_type"] == "yarn" or (is_partial and not kind.pairs_rows):
        raise Error("fpq does not read its mixture of RoPE's variants")

    usual, short, long = (tensors.get(name) for name in ROPE_TENSORS)
    for name, each in zip(("short_factor", "long_factor"), (short, long), strict=True):
        given = next(x for x in (usual, each, np.ones(rotated // 2)) if x is not None)
        if given.shape != (rotated // 2,):
            raise Error(f"has {given.size} factors for {rotated // 2} RoPE frequencies")
        divisors = given.astype(float) * rope.get("factor", 1)
        if is_partial:
            steps = np.arange(0, rotated, 2)
            divisors *= base ** (steps / rotated - steps / head_size)
            divisors = np.append(divisors, [UNROTATED] * ((head_size - rotated) // 2))
        rope[name] = divisors.tolist()
    context = read("context_length")
    original = read("rope.scaling.original_context_length", context)
    return rope | {
        "rope_type": "longrope",
        "factor": context / original,
        "attention_factor": read("rope.scaling.attn_factor", 1.0),
        "original_max_position_embeddings": original,
    }


def read_config(
    read: Reader, kind: Architecture, rope_tensors: Mapping[str, Array]
) -> dict[str, Any]:
    config = {
        name: read(key) for name, key in (SHARED_FIELDS | dict(kind.fields)).items()
    }
    width, heads = config["hidden_size"], config["num_attention_heads"]
    config["num_key_value_heads"] = read("attention.head_count_kv", heads)
    for size in (width, heads, config["num_key_value_heads"], read("context_length")):
        if type(size) is not int or size < 1:
            raise Error(f"expected a positive size, but got {size}")
    head_size = config["head_dim"] = read("attention.key_length", width // heads)
    rope = config["rope_parameters"] = read_rope(read, kind, head_size, rope_tensors)
    if kind.model_type == "phi3":
        config["sliding_window"] = read("attention.sliding_window", 0) or None
        config["original_max_position_embeddings"] = read(
            "rope.scaling.original_context_length", read("context_length")
        )
    if depth := GEMMA_27B_LAYERS.get(kind.model_type):
        is_27b = config["num_hidden_layers"] == depth
        config["query_pre_attn_scalar"] = width // heads if is_27b else head_size
    if kind.model_type == "gemma3_text":
        local = {"rope_type": "default", "rope_theta": read("rope.freq_base_swa", 1e4)}
        config["rope_parameters"] = {"full_attention": rope, "sliding_attention": local}
        config["final_logit_softcapping"] = read("final_logit_softcapping", 0) or None
    return config | {
        "architectures": [kind.class_name],
        "model_type": kind.model_type,
        **kind.constants,
    }
