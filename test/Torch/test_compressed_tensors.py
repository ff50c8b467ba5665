"""Transformers loads the compressed-tensors that fpq writes."""

import numpy as np
import pytest
import torch

import fpq
import fpq.torch
from architectures import build, load, run
from decoding import list_quantized, read_quantization, write_decoded
from fpq._layers import select
from fpq._rules import Rules
from fpq.checkpoint.adaptation import adapt, get_shared_scale
from fpq.torch.layers import find_layers
from tiny_transformers import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::fpq.Remark")
FORMAT = "compressed-tensors"


def assert_loads(name, quantized, floats):
    """It computes what the floats that fpq decodes it to do."""
    model = load(name, quantized)
    expected = load(name, write_decoded(quantized, floats), dtype=model.dtype)
    assert_close(run(name, model), run(name, expected), 1e-2)


def quantize(name, folder, weights, dtype=torch.bfloat16, fields=(), **options):
    build(name, **dict(fields)).to(dtype).save_pretrained(folder / "floats")
    summary = fpq.quantize_checkpoint(
        folder / "floats", folder / "q", weights, format=FORMAT, **options
    )
    assert_loads(name, folder / "q", folder / "floats")
    assert summary.quantized == len(summary.selection.choices)
    return summary


@pytest.mark.parametrize(
    "name, weights, count, reason",
    [
        ("llama", "nvfp4", 8, "embedding tables"),
        ("olmo2", "int8", 7, "heads, which vLLM"),
        ("gpt2", "mxfp4", 0, "straight into one nn.Linear"),
        ("mixtral", "mxfp4", 17, "routers"),
        ("mixtral", "nvfp4", 5, "Transformers misreads in nvfp4"),
        ("qwen3_moe", "fp8_row", 5, "vLLM does not load"),
        ("llama4_text", "nvfp4", 9, "routers"),
        ("granitemoe", "mxfp4", 4, "only as a stack"),
        ("nomic_bert", "mxfp4", 4, "straight into one nn.Linear"),
        ("t5", "mxfp4", 0, "only as FP8"),
        ("t5", "fp8_row", 16, "tied"),
        ("whisper", "fp8_row", 16, "tied"),
        ("gemma3", "fp8_row", 7, "outside the language model"),
    ],
)
def test_defaults(name, weights, count, reason, tmp_path):
    summary = quantize(name, tmp_path, weights)
    assert summary.quantized == count
    assert reason in str(summary)


@pytest.mark.parametrize("name, count", [("llama", 8), ("gemma3", 16)])
def test_for_transformers_alone(name, count, tmp_path):
    summary = quantize(name, tmp_path, "fp8_row", consumer="transformers")
    assert summary.quantized == count and "vLLM" not in str(summary)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_fp4_makes_the_model_bf16(dtype, tmp_path):
    with pytest.warns(fpq.Remark, match="dtype is now bfloat16"):
        quantize("mixtral", tmp_path, "nvfp4", dtype)


@pytest.mark.parametrize("experts", [2, 4], ids=["fewer than others", "more"])
def test_experts_with_a_scheme_of_their_own(experts, tmp_path):
    weights, fields = {"experts": "int4", "": "mxfp4"}, {"num_experts": experts}
    summary = quantize("qwen2_moe", tmp_path, weights, fields=fields)
    assert summary.quantized == 8 + 3 * experts


def test_experts_of_all_layers_share_a_scheme(tmp_path):
    fields = {"num_hidden_layers": 2}
    summary = quantize(
        "mixtral", tmp_path, "mxfp4", fields=fields, exclude=r"layers\.1"
    )
    assert summary.quantized == 5
    assert "Transformers decodes under one scheme" in str(summary)


def test_stacks_are_written_expert_by_expert(tmp_path):
    model = build("qwen3_moe").bfloat16()
    model.save_pretrained(tmp_path / "floats", save_original_format=False)
    fpq.quantize_checkpoint(tmp_path / "floats", tmp_path / "q", format=FORMAT)
    assert "model.layers.0.mlp.experts.3.up_proj.weight" in list_quantized(
        tmp_path / "q"
    )
    assert_loads("qwen3_moe", tmp_path / "q", tmp_path / "floats")


@pytest.mark.parametrize("name", ["llama", "gpt2", "mixtral", "llama4_text", "gpt_oss"])
def test_model_in_the_standard_recipe(name, tmp_path):
    model = fpq.torch.quantize_(build(name).bfloat16(), "nvfp4")
    change = "rounded again" if name == "llama" else "as decoded values in bf16"
    with pytest.warns(fpq.Remark, match=change):
        fpq.torch.save(model, tmp_path / "q", format=FORMAT)
    assert bool(list_quantized(tmp_path / "q")) == (name != "gpt2")
    loaded = load(name, tmp_path / "q")
    run(name, loaded)
    for key, w in model.named_parameters():
        if name != "llama4_text" or "experts" not in key:
            w = w.dequantize() if isinstance(w, fpq.torch.Weight) else w
            assert_close(loaded.get_parameter(key).float(), w.float(), 0.04)


def test_adapting_a_model_gives_what_the_checkpoint_does(tmp_path):
    model = build("qwen2_moe").bfloat16()
    model.save_pretrained(tmp_path / "floats")
    fpq.quantize_checkpoint(tmp_path / "floats", tmp_path / "q", "nvfp4", format=FORMAT)
    written = fpq.load(tmp_path / "q")
    assert read_quantization(tmp_path / "q")["format"] == "nvfp4-pack-quantized"

    selection = select(find_layers(model), Rules("nvfp4"))
    groups = adapt(selection, model.config.to_dict(), FORMAT)
    assert set(selection.choices) == list_quantized(tmp_path / "q")
    assert sorted(map(len, groups)) == [2, 3]
    for group in groups:
        weights = [model.get_parameter(name).detach() for name in group]
        scheme = selection.choices[group[0]].weights
        scale = get_shared_scale(scheme, max(float(w.abs().max()) for w in weights))
        for name, w in zip(group, weights, strict=True):
            q = fpq.quantize(w, scheme, scale=scale)
            assert np.array_equal(q.dequantize(), written[name].dequantize())
