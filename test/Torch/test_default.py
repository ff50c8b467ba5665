"""With no scheme named, every entry point makes the same choice."""

import re

import numpy as np
import pytest
import torch

import fpq
import fpq.torch
import oracle
from harness import assert_same_bits
from tiny_transformers import build

PRECISE = "embed_tokens", "lm_head", "k_proj", "v_proj"


def make_llama():
    return build("llama", vocab_size=200, num_key_value_heads=1)


def get_expected(name, w):
    if any(layer in name for layer in PRECISE):
        return "q6_k", oracle.quantize(w, oracle.NAMED["q6_k"])
    return "nvfp4", oracle.quantize(w, oracle.NAMED["nvfp4"], "mse")


@pytest.mark.parametrize("entry", ["checkpoint", "model"])
def test_python(entry, tmp_path):
    model = make_llama()
    floats = {k: w.numpy().copy() for k, w in model.state_dict().items() if w.ndim == 2}
    if entry == "model":
        fpq.torch.save(fpq.torch.quantize_(model), tmp_path / "out")
    else:
        model.save_pretrained(tmp_path / "in")
        fpq.quantize_checkpoint(tmp_path / "in", tmp_path / "out")
    stored = fpq.load(tmp_path / "out")
    for name, w in floats.items():
        scheme, parts = get_expected(name, w)
        assert stored[name].scheme.name == scheme, name
        for actual, expected in zip(stored[name].parts, parts, strict=True):
            assert_same_bits(actual, np.asarray(expected))


def test_compressed_tensors_takes_the_usual_scheme_alone(tmp_path):
    make_llama().save_pretrained(tmp_path / "in")
    summary = fpq.quantize_checkpoint(
        tmp_path / "in", tmp_path / "out", format="compressed-tensors"
    )
    choices = summary.selection.choices
    assert {(c.weights.element, c.scale_rule) for c in choices.values()} == {
        ("f4E2M1FN", "mse")
    }
    assert "model.layers.0.self_attn.k_proj.weight" in choices
    assert "model.embed_tokens.weight" not in choices


def test_the_pass(tmp_path):
    class Logits(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.llama = make_llama()

        def forward(self, tokens):
            return self.llama(tokens, use_cache=False).logits

    model, tokens = Logits(), torch.arange(5)[None]
    fpq.torch.export(model, (tokens,), tmp_path / "m.mlir")
    text = fpq.optimize(
        (tmp_path / "m.mlir").read_bytes(), "fpq-quantize{remarks=false}"
    )
    schemes = re.findall(r"fpq.constant.*xf32, (\w+)>", text)
    assert sorted(schemes) == ["nvfp4"] * 5 + ["q6_k"] * 4
    with torch.no_grad():
        expected = fpq.torch.quantize_(model)(tokens)
    actual = fpq.compile(text)(tokens.numpy())
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_a_dict_mixes_the_default_with_standard_recipes():
    model = make_llama()
    w = model.model.layers[0].mlp.up_proj.weight.detach().numpy().copy()
    fpq.torch.quantize_(model, {"up_proj": "nvfp4", "": "default"})
    layer = model.model.layers[0]
    assert "q6_k" in repr(layer.self_attn.k_proj.weight)
    decoded = layer.mlp.up_proj.weight.dequantize().numpy()
    assert_same_bits(decoded, oracle.round_trip(w, oracle.NAMED["nvfp4"]))


def test_a_rule_for_powers_of_two_asks_for_a_scheme():
    with pytest.raises(fpq.Error, match="such as mxfp4; the default is nvfp4"):
        fpq.torch.quantize_(make_llama(), scale_rule="ceil")
    with pytest.raises(fpq.Error, match="weights=mxfp4; the default is nvfp4"):
        fpq.optimize("", "fpq-quantize{scale-rule=ceil}")
