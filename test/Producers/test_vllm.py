"""vLLM's own loader, and the manual's table of what each consumer loads."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers

import architectures
import decoding
import fpq
from fpq.checkpoint import consumers
from harness import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::fpq.Remark")
FORMAT = "compressed-tensors"
# vLLM cannot load Bamba even in floats.
DECODERS = [name for name in architectures.DECODERS if name != "bamba"]
# vLLM reads fields that only published configurations have.
FIELDS = {
    "deepseek_v3": {"topk_method": "noaux_tc"},
    "lfm2": {"conv_dim": 128, "block_dim": 128, "block_auto_adjust_ff_dim": False},
}
ALL_FLOATS = "gpt2", "mamba"
TABLE = re.findall(
    r"^\| `(\w+)`( with zero points)? \|(?: `(\w+)`(, static)?)?"
    r" \| ((?:(?:yes|no) \| ?){4})$",
    (ROOT / "docs/checkpoints.md").read_text(),
    re.MULTILINE,
)


@pytest.fixture(scope="module")
def vllm(tmp_path_factory):
    """Has vLLM load a quantized folder, and compare it with the decoded floats."""
    env = os.environ | {
        "PYTHONPATH": str(ROOT / "build/vllm"),
        "HF_HUB_OFFLINE": "1",
        "VLLM_CACHE_ROOT": str(tmp_path_factory.mktemp("vllm")),
        "VLLM_LOGGING_LEVEL": "ERROR",
        "VLLM_LOGGING_STREAM": "ext://sys.stderr",
        "VLLM_NO_USAGE_STATS": "1",
        "VLLM_TARGET_DEVICE": "cpu",
    }
    command = [sys.executable, Path(__file__).with_name("vllm_loader.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=env, **pipes) as process:

        def compare(quantized, floats):
            decoded = decoding.write_decoded(quantized, floats)
            folders = json.dumps([str(quantized), str(decoded)])
            print(folders, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield compare


def save_floats(name, folder, **fields):
    model = architectures.build(name, **FIELDS.get(name, {}) | fields).bfloat16()
    model.save_pretrained(folder / "floats")
    return folder / "floats"


def assert_loads(vllm, quantized, floats):
    """It must hold the same values, and as many of them quantized as the file."""
    result = vllm(quantized, floats)
    assert "error" not in result, result["error"]
    entries = fpq.open_checkpoint(quantized).values()
    count = sum(entry.size for entry in entries if entry.scheme)
    assert result == {"quantized": count, "wrong": []}
    return count


@pytest.mark.parametrize("name", DECODERS)
@pytest.mark.parametrize(
    "weights, consumer",
    [
        ("mxfp4", None),
        ("nvfp4", None),
        *((each, "vllm") for each in ("nvfp4", "int4", "fp8_tensor", "fp8_block")),
    ],
)
def test_decoders(name, weights, consumer, vllm, tmp_path):
    floats, output = save_floats(name, tmp_path), tmp_path / "q"
    fpq.quantize_checkpoint(floats, output, weights, format=FORMAT, consumer=consumer)
    is_floats = name in ALL_FLOATS or (name == "falcon" and not consumer)
    assert bool(assert_loads(vllm, output, floats)) != is_floats


@pytest.mark.parametrize("weights", ["nvfp4", "int4", "int8_row", "fp8_tensor"])
def test_a_head_whose_vocabulary_is_padded(weights, vllm, tmp_path):
    floats, output = save_floats("llama", tmp_path, vocab_size=101), tmp_path / "q"
    fpq.quantize_checkpoint(floats, output, weights, format=FORMAT, include="lm_head")
    assert vllm(output, floats) == {"quantized": 128 * 128, "wrong": []}


@pytest.mark.parametrize("name", ["llama", "phi3", "mixtral", "llama4_text"])
@pytest.mark.parametrize("consumer", [None, "vllm"])
def test_conversion_of_the_standard_recipe(name, consumer, vllm, tmp_path):
    floats, own, output = save_floats(name, tmp_path), tmp_path / "own", tmp_path / "q"
    fpq.quantize_checkpoint(floats, own, "nvfp4")
    fpq.quantize_checkpoint(own, output, format=FORMAT, consumer=consumer)
    assert assert_loads(vllm, output, floats)


@pytest.mark.parametrize("name", ["llama", "mixtral", "qwen2_moe", "deepseek_v3"])
@pytest.mark.parametrize("consumer", [None, "vllm"])
@pytest.mark.parametrize(
    "weights",
    [
        {r"v_proj|kv_a": "int8_row", "": "nvfp4"},
        {r"layers\.1\.": None, "": "mxfp4"},
        {"self_attn": "int4", r"layers\.1\.": "int8_row", "": "mxfp4"},
        {"down_proj": "int4", "": "fp8_row"},
    ],
    ids=["one of fused", "one layer in floats", "by layer", "down"],
)
def test_mixed_schemes(name, weights, consumer, vllm, tmp_path):
    floats, output = save_floats(name, tmp_path, num_hidden_layers=2), tmp_path / "q"
    fpq.quantize_checkpoint(floats, output, weights, format=FORMAT, consumer=consumer)
    assert assert_loads(vllm, output, floats)


def test_separate_global_scales_are_found_wrong(vllm, tmp_path):
    floats, output = save_floats("llama", tmp_path), tmp_path / "q"
    options = {"format": FORMAT, "consumer": "transformers", "exclude": "lm_head"}
    fpq.quantize_checkpoint(floats, output, "nvfp4", **options)
    assert vllm(output, floats)["wrong"] == [
        "model.layers.0.self_attn.qkv_proj.weight",
        "model.layers.0.mlp.gate_up_proj.weight",
    ]


def loads_in_transformers(quantized, floats):
    auto = transformers.AutoModelForCausalLM
    expected = auto.from_pretrained(decoding.write_decoded(quantized, floats))
    try:
        model = auto.from_pretrained(quantized)
        # The first call decodes the weights.
        model(architectures.TOKENS)
    except (RuntimeError, KeyError, ValueError):
        return False
    return all(
        torch.allclose(model.get_parameter(name).float(), w.float(), 2**-6, 0)
        for name, w in expected.named_parameters()
    )


def test_table_is_found():
    assert len(TABLE) >= 19


@pytest.mark.parametrize("weights, zeros, inputs, static, cells", TABLE)
def test_table(weights, zeros, inputs, static, cells, vllm, tmp_path, monkeypatch):
    """Each cell is what the consumer does, and what fpq lets itself write."""
    if zeros:
        weights = "<ui4, block = [32], scale = f16, zero_point = i8>"
    how = fpq.Activations(inputs, scale=0.02 if static else None) if inputs else None
    # Experts of several tiles show a scale that is spread the wrong way.
    models = {"llama": {"head_dim": 64}, "qwen3_moe": {"moe_intermediate_size": 256}}

    def write(name, consumer, output):
        """Returns whether the model's MLP or its experts were quantized."""
        options = {"format": FORMAT, "consumer": consumer, "include": "mlp"}
        try:
            fpq.quantize_checkpoint(sources[name], output, weights, how, **options)
        except fpq.Error as error:
            assert "vLLM does not load" in str(error)
            return False
        return bool(decoding.list_quantized(output))

    sources = {n: save_floats(n, tmp_path / n, **sizes) for n, sizes in models.items()}
    allowed, loaded = [], []
    for consumer in consumers.CONSUMERS:
        for name, floats in sources.items():
            allowed.append(write(name, consumer, tmp_path / name / consumer))
            output = tmp_path / name / f"forced-{consumer}"
            with monkeypatch.context() as patch:
                patch.setattr(consumers, "is_listed", lambda *_: True)
                patch.setattr(consumers, "is_stacked_correctly", lambda _: True)
                assert write(name, consumer, output)
            if consumer == "vllm":
                loaded.append(vllm(output, floats).get("wrong") == [])
            else:
                loaded.append(loads_in_transformers(output, floats))
    assert loaded == allowed == [cell == "yes" for cell in re.findall(r"\w+", cells)]
