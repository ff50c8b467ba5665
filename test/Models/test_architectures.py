"""Many tiny random language models through `fpq export`, against Transformers."""

import pytest

import decoders

NAMES = """
    llama qwen3 qwen3_moe gemma3_text phi3 mixtral granitemoe gpt_oss gpt2 mistral
    qwen2 qwen2_moe gemma gemma2 gemma4_text phi phimoe olmo2 olmo3 olmoe cohere2
    granite starcoder2 stablelm gpt_neox gpt_bigcode glm4 glm4_moe smollm3 exaone4
    ernie4_5_moe nemotron llama4_text deepseek_v2 deepseek_v3 minimax_m2 gptj falcon
    bloom opt mamba falcon_mamba jamba bamba falcon_h1 qwen3_next qwen3_5_text
    qwen3_5_moe_text lfm2 nemotron_h
"""
ROPES = [
    {"rope_type": "linear"},
    {"rope_type": "yarn"},
    {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0},
]


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(NAMES.split())))
def test_architecture(seed, kind, tmp_path):
    decoders.check_quantized(kind, seed, tmp_path, ["nvfp4", "mxfp4", "int8"][seed % 3])


@pytest.mark.parametrize("rope", ROPES, ids=lambda rope: rope["rope_type"])
def test_scaled_rope(rope, tmp_path):
    shared = {
        "rope_theta": 100.0,
        "factor": 4.0,
        "original_max_position_embeddings": 16,
    }
    model = decoders.build("llama", rope_parameters=rope | shared)
    model.save_pretrained(tmp_path)
    decoders.assert_same_logits(decoders.compile_folder(tmp_path), model)
