"""Tiny random models of many kinds, each with an example input."""

import diffusers
import torch
import transformers as t

DECODER = {
    "vocab_size": 256,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 32,
}
ENCODER = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}


def tokens():
    return {"input_ids": torch.randint(256, (2, 9))}


def image(size):
    return {"pixel_values": torch.randn(1, 3, size, size)}


def bert():
    model = t.BertModel(t.BertConfig(vocab_size=256, **ENCODER))
    mask = torch.arange(9) < torch.tensor([[9], [5]])
    return model, tokens() | {"attention_mask": mask.long()}


def t5():
    config = t.T5Config(
        vocab_size=256, d_model=64, d_kv=32, d_ff=128, num_layers=1, num_heads=2
    )
    return t.T5EncoderModel(config), tokens()


def dinov2():
    config = t.Dinov2Config(image_size=40, patch_size=8, **ENCODER)
    return t.Dinov2Model(config), image(24)


def whisper():
    config = t.WhisperConfig(
        num_mel_bins=40,
        d_model=64,
        encoder_layers=1,
        encoder_attention_heads=2,
        encoder_ffn_dim=128,
        max_source_positions=12,
    )
    model = t.models.whisper.modeling_whisper.WhisperEncoder(config)
    return model, {"input_features": torch.randn(1, 40, 24)}


def resnet():
    config = t.ResNetConfig(
        embedding_size=32, hidden_sizes=[32, 64], depths=[1, 1], layer_type="basic"
    )
    return t.ResNetForImageClassification(config), image(30)


def qwen3():
    return t.Qwen3ForCausalLM(t.Qwen3Config(**DECODER)), tokens()


def gemma3():
    config = t.Gemma3TextConfig(sliding_window=4, **DECODER)
    return t.Gemma3ForCausalLM(config), tokens()


def qwen3_moe():
    config = t.Qwen3MoeConfig(
        num_experts=8, num_experts_per_tok=2, moe_intermediate_size=32, **DECODER
    )
    return t.Qwen3MoeForCausalLM(config), tokens()


def mamba():
    config = t.MambaConfig(
        vocab_size=256, hidden_size=64, state_size=4, num_hidden_layers=1
    )
    return t.MambaForCausalLM(config), {"input_ids": torch.randint(256, (1, 4))}


def dit():
    model = diffusers.DiTTransformer2DModel(
        num_attention_heads=2,
        attention_head_dim=32,
        num_layers=1,
        sample_size=8,
        num_embeds_ada_norm=10,
    )
    return model, {
        "hidden_states": torch.randn(1, 4, 8, 8),
        "timestep": torch.tensor([3]),
        "class_labels": torch.tensor([7]),
    }


MODELS = [bert, t5, dinov2, whisper, resnet, qwen3, gemma3, qwen3_moe, mamba, dit]
