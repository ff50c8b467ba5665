"""Tiny random language models of any architecture, and their logits in PyTorch."""

import random
import re
import warnings

import numpy as np
import torch
import transformers

import fpq
from fpq import export

VOCABULARY, CONTEXT, PROMPT, STEPS = 96, 40, 11, 16


def draw_sizes(rng):
    """Returns a value for each field that some configuration has."""
    heads, experts = rng.choice([2, 4]), rng.choice([3, 4])
    width, size = heads * 32, rng.choice([32, 64])
    groups = {
        "vocab_size vocab_size_per_layer_input": VOCABULARY,
        "hidden_size n_embd d_model word_embed_proj_dim": width,
        "num_hidden_layers n_layer n_layers num_layers": 2,
        "num_attention_heads n_head n_heads num_heads attention_heads": heads,
        "num_key_value_heads": rng.choice([1, heads // 2, heads]),
        "head_dim global_head_dim v_head_dim": 32,
        "intermediate_size ffn_dim n_inner intermediate_size_mlp": 2 * size,
        "moe_intermediate_size shared_expert_intermediate_size": size,
        "shared_intermediate_size hidden_size_per_layer_input": size,
        "num_experts num_local_experts n_routed_experts moe_num_experts": experts,
        "num_experts_per_tok moe_k": 2,
        "n_group topk_group first_k_dense_replace mamba_n_groups n_groups": 1,
        "q_lora_rank kv_lora_rank linear_key_head_dim linear_value_head_dim": 32,
        "qk_rope_head_dim qk_nope_head_dim rotary_dim state_size mamba_d_state": 16,
        "linear_num_key_heads linear_num_value_heads": 2,
        "sliding_window attention_chunk_size window_size": rng.choice([5, 8, 13]),
        "max_position_embeddings n_positions": 64,
        "tie_word_embeddings": rng.random() < 0.5,
        "attention_bias": rng.random() < 0.5,
        "attn_layer_period expert_layer_period": 2,
        "attn_layer_offset expert_layer_offset n_shared_experts": 1,
        "attn_layer_indices": [1],
        "mamba_n_heads": 2 * heads,
        "pad_token_id bos_token_id eos_token_id": 0,
    }
    return {key: value for keys, value in groups.items() for key in keys.split()}


def configure(kind, seed, **fields):
    usual = transformers.AutoConfig.for_model(kind).to_dict()
    sizes = {k: v for k, v in draw_sizes(random.Random(seed)).items() if k in usual}
    if "kv_lora_rank" in sizes:
        sizes["num_key_value_heads"] = sizes["num_attention_heads"]
        sizes.pop("head_dim", None)
    if kinds := list(dict.fromkeys(usual.get("layer_types") or ())):
        sizes["layer_types"] = [kinds[0], kinds[-1]]
    return transformers.AutoConfig.for_model(kind, **sizes | fields)


def build(kind, seed=0, **fields):
    """Every parameter is drawn, so that no norm, bias or sink can go unnoticed."""
    torch.manual_seed(seed)
    model = transformers.AutoModelForCausalLM.from_config(
        configure(kind, seed, **fields), attn_implementation="eager"
    )
    with torch.no_grad():
        for parameter in model.parameters():
            spread = parameter.shape[-1] ** -0.5 if parameter.ndim > 1 else 0.2
            parameter += spread * torch.randn_like(parameter)
    return model.eval()


def draw_tokens(seed=0):
    return np.random.default_rng(seed).integers(1, VOCABULARY, PROMPT + STEPS)


def list_calls(tokens):
    """A prompt in two parts, and then single tokens, each with its position."""
    starts = [0, PROMPT - 4, *range(PROMPT, len(tokens))]
    return zip(np.split(tokens, starts[1:]), starts, strict=True)


@torch.no_grad()
def run_transformers(model, tokens):
    """Uses no cache, unless the keys depend on when they were made."""
    ids = torch.from_numpy(tokens)[None]
    ends = [start + len(part) for part, start in list_calls(tokens)]
    if not re.search(
        "dynamic|longrope", str(getattr(model.config, "rope_parameters", ""))
    ):
        return model(ids, use_cache=False).logits[0].numpy()[np.array(ends) - 1]
    cache = transformers.DynamicCache(config=model.config)
    parts = ids.tensor_split(ends[:-1], 1)
    return np.array([model(x, cache=cache).logits[0, -1].numpy() for x in parts])


def run_compiled(module, tokens):
    """The arrays start out as noise, which no call may read."""
    kinds = module["decode"].arguments[2:]
    state = [np.full(kind.shape, -1, np.int8).astype(kind.dtype) for kind in kinds]
    rows = [
        module["prefill" if len(part) > 1 else "decode"](part, start, *state)
        for part, start in list_calls(tokens)
    ]
    return np.array(rows)


def assert_same_logits(module, model):
    tokens = draw_tokens()
    actual, expected = run_compiled(module, tokens), run_transformers(model, tokens)
    errors = np.linalg.norm(actual - expected, axis=1) / np.linalg.norm(
        expected, axis=1
    )
    assert errors.max() < 1e-4, errors


def compile_folder(folder, target="cpu", **options):
    text = export.write_module(fpq.open_checkpoint(folder), CONTEXT, **options)
    return fpq.compile(text, target, weights=folder)


def check_quantized(kind, seed, folder, scheme="nvfp4"):
    """The oracle is Transformers, with the floats that the checkpoint decodes to."""
    build(kind, seed).save_pretrained(folder / "floats")
    with warnings.catch_warnings(action="ignore", category=fpq.Remark):
        fpq.quantize_checkpoint(
            folder / "floats", folder / "q", scheme, embeddings=True
        )
    checkpoint = fpq.open_checkpoint(folder / "q")
    decoded = {
        name: entry.read_rows().swapaxes(-1, -2)
        if entry.transposed
        else entry.read_rows()
        for name, entry in checkpoint.items()
    }
    fpq.save(folder / "decoded", decoded, config=configure(kind, seed).to_dict())
    model = transformers.AutoModelForCausalLM.from_pretrained(
        folder / "decoded", attn_implementation="eager"
    )
    assert any(entry.scheme for entry in checkpoint.values())
    assert_same_logits(compile_folder(folder / "q"), model)
