"""Tiny models of many architectures, saved in both layouts and loaded by Transformers.

CI takes one of each family. With FPQ_ALL_ARCHITECTURES=1, as under `./run compare`,
it takes all.
"""

import copy
import os

import pytest
import torch

import fpq
import fpq.torch
from architectures import ARCHITECTURES, build, get_auto_class, load, run
from tiny_transformers import assert_close, list_quantized

SLICE = ["qwen2", "falcon", "qwen3_moe", "llama4_text", "jamba", "nomic_bert", "bart"]
SLICE += ["whisper", "gemma3"]
NAMES = list(ARCHITECTURES) if os.environ.get("FPQ_ALL_ARCHITECTURES") else SLICE


@pytest.mark.filterwarnings("error:.*decode:fpq.Remark")
@pytest.mark.parametrize("name", NAMES)
def test_own_layout(name, tmp_path):
    model = build(name)
    model.save_pretrained(tmp_path / "floats")
    expected = run(name, fpq.torch.quantize_(model, "nvfp4"))
    assert len(list_quantized(model)) >= 4
    assert_close(expected, run(name, fpq.torch.dequantize_(copy.deepcopy(model))))

    model.save_pretrained(tmp_path / "theirs")
    loaded = load(name, tmp_path / "theirs")
    assert torch.equal(run(name, loaded), expected)
    fpq.torch.save(loaded, tmp_path / "ours")
    assert torch.equal(run(name, fpq.torch.load(tmp_path / "ours")), expected)

    config = fpq.torch.FpqConfig("nvfp4")
    loaded = get_auto_class(name).from_pretrained(
        tmp_path / "floats", quantization_config=config
    )
    assert torch.equal(run(name, loaded), expected)

    # With no global scale, it is all one whether a checkpoint fuses layers.
    fpq.quantize_checkpoint(tmp_path / "floats", tmp_path / "command", "mxfp4")
    loaded = load(name, tmp_path / "command")
    model = fpq.torch.quantize_(build(name), "mxfp4")
    assert list_quantized(loaded) == list_quantized(model)
    assert torch.equal(run(name, loaded), run(name, model))


@pytest.mark.filterwarnings("error:.*(decode|rounded):fpq.Remark")
@pytest.mark.parametrize("scheme", ["fp8_row", "nvfp4"])
@pytest.mark.parametrize("name", NAMES)
def test_compressed_tensors(name, scheme, tmp_path):
    model, format = build(name).bfloat16(), "compressed-tensors"
    fpq.torch.quantize_(model, scheme, format=format)
    fpq.torch.save(model, tmp_path, format=format)
    floats = fpq.torch.dequantize_(copy.deepcopy(model))
    assert list_quantized(fpq.torch.load(tmp_path)) == list_quantized(model)
    # Transformers decodes in bf16, in which it may round a value twice.
    assert_close(run(name, load(name, tmp_path)), run(name, floats), 2e-2)
