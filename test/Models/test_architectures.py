"""Many tiny random language models through `fpq export`, against Transformers."""

import pytest

import decoders

KINDS = []
ROPES = [
    {"rope_type": "linear"},
    {"rope_type": "yarn"},
    {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0},
]


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(KINDS)))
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
