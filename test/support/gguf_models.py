"""Writes a Transformers model as GGUF, with llama.cpp's names and conventions."""

import gguf
import numpy as np

ARCHITECTURES = {
    "llama": "LLAMA",
    "mixtral": "LLAMA",
    "granite": "GRANITE",
    "granitemoe": "GRANITE_MOE",
    "qwen2": "QWEN2",
    "qwen3": "QWEN3",
    "qwen3_moe": "QWEN3MOE",
    "phi3": "PHI3",
    "gemma2": "GEMMA2",
    "gemma3_text": "GEMMA3",
}
FIELDS = {
    "num_hidden_layers": "block_count",
    "max_position_embeddings": "context_length",
    "vocab_size": "vocab_size",
    "hidden_size": "embedding_length",
    "intermediate_size": "feed_forward_length",
    "moe_intermediate_size": "expert_feed_forward_length",
    "num_attention_heads": "head_count",
    "num_key_value_heads": "head_count_kv",
    "head_dim": "key_length",
    "rms_norm_eps": "layer_norm_rms_eps",
    "num_local_experts": "expert_count",
    "num_experts_per_tok": "expert_used_count",
    "sliding_window": "sliding_window",
    "attention_multiplier": "attention_scale",
    "embedding_multiplier": "embedding_scale",
    "residual_multiplier": "residual_scale",
    "logits_scaling": "logit_scale",
    "attn_logit_softcapping": "attn_logit_softcapping",
    "final_logit_softcapping": "final_logit_softcapping",
}


def list_tensors(model, architecture):
    config, names = model.config, gguf.get_tensor_name_map(architecture, 9)
    heads = {"q_proj": config.num_attention_heads, "k_proj": config.num_key_value_heads}
    for key, tensor in model.named_parameters():
        w, layer = tensor.detach().numpy(), key.split(".")[-2]
        block = f"blk.{key.split('.')[2]}" if ".layers." in key else None
        if key.endswith("experts.gate_up_proj"):
            for half, rows in zip(("gate", "up"), np.split(w, 2, 1), strict=True):
                yield f"{block}.ffn_{half}_exps.weight", rows
        elif key.endswith("experts.down_proj"):
            yield f"{block}.ffn_down_exps.weight", w
        elif layer in ("gate", "router"):
            yield f"{block}.ffn_gate_inp.weight", w
        else:
            if layer in heads and architecture.name.startswith(("LLAMA", "GRANITE")):
                w = (
                    w.reshape(heads[layer], 2, -1, *w.shape[1:])
                    .swapaxes(1, 2)
                    .reshape(w.shape)
                )
            if architecture.name.startswith("GEMMA") and layer.endswith("norm"):
                w = w + 1
            name = names.get_name(key, try_suffixes=[".weight", ".bias"])
            if (
                architecture.name.startswith("GEMMA")
                and layer == "post_attention_layernorm"
            ):
                name = f"{block}.post_attention_norm.weight"
            yield name, w


def write(model, path, add_more=lambda file: None):
    config = model.config
    architecture = gguf.MODEL_ARCH[ARCHITECTURES[config.model_type]]
    file = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[architecture])
    for key, name in FIELDS.items():
        if value := getattr(config, key, None):
            getattr(file, f"add_{name}")(value)
    file.add_value_length(32)
    rope = config.rope_parameters
    file.add_rope_freq_base(rope.get("full_attention", rope)["rope_theta"])
    file.add_tokenizer_model("none")
    add_more(file)
    for name, w in list_tensors(model, architecture):
        file.add_tensor(name, np.ascontiguousarray(w))
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()
