"""A GGUF file's model is the one that was converted to it."""

import numpy as np
import pytest
import torch

import decoders
import fpq
import gguf_models
from commands import run_here

FIELDS = {
    "mixtral": {"sliding_window": None},
    "granite": {"embedding_multiplier": 3.0, "logits_scaling": 2.0},
    "granitemoe": {"residual_multiplier": 0.5, "attention_multiplier": 0.25},
    "qwen3_moe": {"norm_topk_prob": True},
    "gemma2": {"query_pre_attn_scalar": 32},
    "gemma3_text": {
        "query_pre_attn_scalar": 32,
        "num_hidden_layers": 6,
        "layer_types": None,
    },
}
SCALED = {"rope_theta": 100.0, "factor": 4.0, "original_max_position_embeddings": 16}


def check(model, path):
    tokens = torch.from_numpy(decoders.draw_tokens())[None]
    with torch.no_grad():
        actual, expected = (m(tokens).logits for m in (fpq.torch.load(path), model))
    assert (actual - expected).norm() < 1e-5 * expected.norm()


@pytest.mark.parametrize("kind", gguf_models.ARCHITECTURES)
def test_architecture(kind, tmp_path):
    model = decoders.build(kind, **FIELDS.get(kind, {}))
    gguf_models.write(model, tmp_path / "m.gguf")
    check(model, tmp_path / "m.gguf")


@pytest.mark.parametrize("kind", ["linear", "yarn"])
def test_scaled_rope(kind, tmp_path):
    def add_scaling(file):
        file.add_string("qwen2.rope.scaling.type", kind)
        file.add_rope_scaling_factor(4.0)
        file.add_rope_scaling_orig_ctx_len(16)

    model = decoders.build("qwen2", rope_parameters=SCALED | {"rope_type": kind})
    gguf_models.write(model, tmp_path / "m.gguf", add_scaling)
    check(model, tmp_path / "m.gguf")


def test_partial_rope(tmp_path):
    model = decoders.build("llama")
    gguf_models.write(
        model, tmp_path / "m.gguf", lambda f: f.add_rope_dimension_count(12)
    )
    frequencies = model.model.rotary_emb.inv_freq.zero_()
    frequencies[:6] = 1e4 ** -(torch.arange(6) / 6)
    check(model, tmp_path / "m.gguf")


def test_llama_3_is_exported(tmp_path):
    rope = SCALED | {
        "rope_type": "llama3",
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
    }
    model = decoders.build("llama", rope_parameters=rope, num_hidden_layers=1)
    divisors = 100.0 ** -(np.arange(16) / 16) / model.model.rotary_emb.inv_freq.numpy()
    gguf_models.write(
        model,
        tmp_path / "m.gguf",
        lambda file: file.add_tensor("rope_freqs.weight", divisors.astype("f4")),
    )
    run_here("export", tmp_path / "m.gguf", "-o", tmp_path / "m.mlir", "--context=32")
    module = fpq.compile(tmp_path / "m.mlir", weights=tmp_path / "m.weights")
    decoders.assert_same_logits(module, model)


@pytest.mark.parametrize(
    ("add_more", "message"),
    [
        (
            lambda f: f.add_tensor("blk.0.ffn_up.scale", np.ones(1, "f4")),
            "no place for 'blk.0.ffn_up.scale'",
        ),
        (
            lambda f: f.add_tensor("output.bias", np.ones(96, "f4")),
            "no place for 'output.bias'",
        ),
        (
            lambda f: f.add_tensor("rope_freqs.weight", np.ones(5, "f4")),
            "5 factors for 16",
        ),
        (lambda f: f.add_rope_dimension_count(34), "heads of 32 cannot rotate 34"),
    ],
)
def test_what_would_be_dropped_is_refused(add_more, message, tmp_path):
    gguf_models.write(decoders.build("llama"), tmp_path / "m.gguf", add_more)
    with pytest.raises(fpq.Error, match=f"m.gguf: .*{message}"):
        fpq.torch.load(tmp_path / "m.gguf")
