"""Tiny random models of many of Transformers' architectures, and inputs for them."""

from typing import NamedTuple

import torch
import transformers

TOKENS = torch.tensor([[5, 90, 3, 41, 8, 77, 12, 30]])
IMAGE_TOKEN = 127
IDS = {"vocab_size": 128, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
BLOCK = {
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
}
ENCODER = IDS | BLOCK
TEXT = ENCODER | {"num_key_value_heads": 2, "head_dim": 32}
TIED, UNTIED = ({"tie_word_embeddings": each} for each in (True, False))
LOCAL_EXPERTS = TEXT | {"num_local_experts": 4, "num_experts_per_tok": 2}
EXPERTS = TEXT | {
    "num_experts": 4,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 128,
}
ROUTED = TEXT | {
    "n_routed_experts": 4,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 128,
    "n_group": 1,
    "topk_group": 1,
    "first_k_dense_replace": 0,
}
LATENT = {
    "num_key_value_heads": 4,
    "head_dim": 16,
    "q_lora_rank": 128,
    "kv_lora_rank": 128,
    "qk_rope_head_dim": 16,
    "qk_nope_head_dim": 16,
    "v_head_dim": 32,
}
DELTA_NET = {
    "num_hidden_layers": 2,
    "layer_types": ["linear_attention", "full_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
}
MAMBA2 = {
    "mamba_n_heads": 8,
    "mamba_d_head": 32,
    "mamba_d_state": 16,
    "mamba_chunk_size": 8,
}
GPT = IDS | {"n_embd": 128, "n_layer": 1, "n_head": 4, "n_positions": 64}
T5 = IDS | {
    "d_model": 128,
    "d_kv": 32,
    "d_ff": 256,
    "num_layers": 1,
    "num_decoder_layers": 1,
    "num_heads": 4,
    "decoder_start_token_id": 0,
}
BART = IDS | {
    "d_model": 128,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "encoder_attention_heads": 4,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 256,
    "decoder_ffn_dim": 256,
    "decoder_start_token_id": 1,
}
VISION = BLOCK | {"image_size": 32, "patch_size": 8}


class Architecture(NamedTuple):
    #: What follows "AutoModel" in the name of its class.
    task: str
    fields: dict
    #: The key of its input in `get_inputs`.
    inputs: str = "tokens"


def decoder(*fields):
    return Architecture("ForCausalLM", {k: v for f in fields for k, v in f.items()})


def seq2seq(fields):
    return Architecture("ForSeq2SeqLM", fields, "pairs")


def multimodal(text, vision, inputs="captions", **fields):
    fields |= {"text_config": text, "vision_config": vision}
    return Architecture("ForImageTextToText", fields, inputs)


ARCHITECTURES = {
    # Dense decoders, with heads that are tied or not.
    "llama": decoder(TEXT, UNTIED),
    "mistral": decoder(TEXT, TIED),
    "qwen2": decoder(TEXT, TIED),
    "qwen3": decoder(TEXT, UNTIED),
    "gemma2": decoder(TEXT),
    "gemma3_text": decoder(TEXT),
    "phi": decoder(ENCODER),
    "phi3": decoder(TEXT),
    "olmo2": decoder(TEXT),
    "granite": decoder(TEXT),
    "cohere": decoder(TEXT),
    "starcoder2": decoder(TEXT),
    "gpt2": decoder(GPT),
    "gptj": decoder(GPT, {"rotary_dim": 16}),
    "gpt_neox": decoder(ENCODER),
    "opt": decoder(ENCODER, {"ffn_dim": 256, "word_embed_proj_dim": 128}),
    "bloom": decoder(IDS, {"hidden_size": 128, "n_layer": 1, "n_head": 4}),
    "falcon": decoder(ENCODER),
    # Mixtures of experts.
    "mixtral": decoder(LOCAL_EXPERTS),
    "qwen2_moe": decoder(EXPERTS, {"shared_expert_intermediate_size": 128}),
    "qwen3_moe": decoder(EXPERTS),
    "olmoe": decoder(EXPERTS, {"num_key_value_heads": 4}),
    "gpt_oss": decoder(LOCAL_EXPERTS),
    "granitemoe": decoder(LOCAL_EXPERTS),
    "llama4_text": decoder(LOCAL_EXPERTS, {"intermediate_size_mlp": 256}),
    "deepseek_v3": decoder(ROUTED, LATENT),
    "glm4_moe": decoder(ROUTED),
    "hunyuan_v1_moe": decoder(TEXT, {"num_experts": 4, "moe_topk": 2}),
    # Recurrent models and hybrids.
    "mamba": decoder(
        IDS, {"hidden_size": 128, "num_hidden_layers": 1, "time_step_rank": 32}
    ),
    "jamba": decoder(
        EXPERTS,
        {"num_hidden_layers": 2, "attn_layer_period": 2, "attn_layer_offset": 1},
        {"mamba_dt_rank": 32, "use_mamba_kernels": False},
    ),
    "bamba": decoder(TEXT, MAMBA2, {"num_hidden_layers": 2, "attn_layer_indices": [1]}),
    "lfm2": decoder(TEXT, {"num_hidden_layers": 2, "full_attn_idxs": [1]}),
    "qwen3_next": decoder(EXPERTS, DELTA_NET, {"shared_expert_intermediate_size": 128}),
    # Encoders and classifiers.
    "bert": Architecture("ForMaskedLM", ENCODER),
    "roberta": Architecture("ForSequenceClassification", ENCODER),
    "modernbert": Architecture(
        "ForMaskedLM", ENCODER | {"cls_token_id": 1, "sep_token_id": 2}
    ),
    "deberta-v2": Architecture("ForTokenClassification", ENCODER),
    "nomic_bert": Architecture("", ENCODER | {"head_dim": 32}),
    "vit": Architecture("ForImageClassification", VISION, "images"),
    "siglip_vision_model": Architecture("", VISION, "images"),
    # Encoder-decoders.
    "t5": seq2seq(T5),
    "bart": seq2seq(BART),
    "marian": seq2seq(BART),
    "switch_transformers": seq2seq(
        T5
        | {
            "num_experts": 4,
            "num_sparse_encoder_layers": 1,
            "num_sparse_decoder_layers": 1,
        }
    ),
    "whisper": Architecture(
        "ForSpeechSeq2Seq",
        BART | {"max_source_positions": 8, "max_target_positions": 16},
        "speech",
    ),
    # Multimodal models.
    "llava": multimodal(
        TEXT | {"model_type": "llama"},
        VISION | {"model_type": "clip_vision_model", "patch_size": 16},
        image_token_index=IMAGE_TOKEN,
        vision_feature_layer=-1,
    ),
    "gemma3": multimodal(
        TEXT, VISION, mm_tokens_per_image=4, image_token_index=IMAGE_TOKEN
    ),
    "qwen3_vl_moe": multimodal(
        EXPERTS
        | {"rope_parameters": {"rope_type": "default", "mrope_section": [6, 5, 5]}},
        {"depth": 1, "hidden_size": 128, "intermediate_size": 256, "num_heads": 4}
        | {
            "out_hidden_size": 128,
            "num_position_embeddings": 16,
            "deepstack_visual_indexes": [0],
        },
        "tokens",
        image_token_id=IMAGE_TOKEN,
    ),
}
DECODERS = [name for name, each in ARCHITECTURES.items() if each.task == "ForCausalLM"]


def get_auto_class(name):
    return getattr(transformers, f"AutoModel{ARCHITECTURES[name].task}")


def build(name, seed=0, **fields):
    """Every parameter is random, so one that a loader loses changes the result."""
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(
        name, **ARCHITECTURES[name].fields | fields
    )
    model = get_auto_class(name).from_config(config).eval()
    with torch.no_grad():
        for w in model.parameters():
            if w.requires_grad:
                w += torch.randn_like(w) / 16
    return model


def get_inputs(name, dtype):
    generator = torch.Generator().manual_seed(0)
    pixels = torch.randn(1, 3, 32, 32, generator=generator).to(dtype)
    sound = torch.randn(1, 80, 16, generator=generator).to(dtype)
    caption = torch.cat([torch.full((1, 4), IMAGE_TOKEN), TOKENS], 1)
    return {
        "tokens": {"input_ids": TOKENS},
        "pairs": {"input_ids": TOKENS, "decoder_input_ids": TOKENS[:, :5]},
        "images": {"pixel_values": pixels},
        "speech": {"input_features": sound, "decoder_input_ids": TOKENS},
        "captions": {"input_ids": caption, "pixel_values": pixels},
    }[ARCHITECTURES[name].inputs]


def run(name, model):
    """Returns the logits, or for a model with no head its last result."""
    with torch.no_grad():
        output = model(**get_inputs(name, model.dtype))
    results = (
        output.get(key) for key in ("logits", "pooler_output", "last_hidden_state")
    )
    return next(each for each in results if each is not None).float()


def load(name, folder, **options):
    """Loads a model, which must miss no tensor and leave none over."""
    auto = get_auto_class(name)
    model, notes = auto.from_pretrained(folder, output_loading_info=True, **options)
    assert not any(notes.values()), notes
    return model
