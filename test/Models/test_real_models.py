"""GPT-2 and SmolLM2 against PyTorch. `./run test models` runs this; CI does not."""

import subprocess

import numpy as np
import pytest
import torch
from transformers.pytorch_utils import Conv1D

import fpq
import fpq.torch
import oracle
from demo import generation, language
from harness import BIN, call, optimize, relative_rms, run
from hosts import run_in_iree

MODELS = ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]


def linear_layers(model):
    return {
        name: layer
        for name, layer in model.named_modules()
        if isinstance(layer, torch.nn.Linear | Conv1D)
    }


def dequantize(layer):
    """Gives `layer` a weight of its own, so that a tied embedding stays exact."""
    weight = layer.weight.detach().numpy()
    rows = weight.T if isinstance(layer, Conv1D) else weight
    rows = np.concatenate(
        [
            oracle.round_trip(part, oracle.SCHEMES["mxfp4"])
            for part in np.array_split(rows, 16)
        ]
    )
    rows = rows.T if isinstance(layer, Conv1D) else rows
    layer.weight = torch.nn.Parameter(torch.from_numpy(rows.copy()))


@pytest.mark.parametrize("name", MODELS)
def test_logits(name, tmp_path):
    model = language.load(name)
    tokens = language.sample(model, 128)
    np.save(tmp_path / "tokens.npy", tokens.numpy())
    fpq.torch.export(model, tokens, tmp_path / "float.mlir")

    def check(options, layer_count):
        quantized = tmp_path / "quantized.mlirbc"
        flags = (
            f"--fpq-quantize={options}",
            "--emit-bytecode",
            "-o",
            quantized,
        )
        remarks = call("fpq-opt", tmp_path / "float.mlir", *flags).stderr
        assert f"remark: quantized {layer_count} of" in remarks
        files = f"--input={tmp_path}/tokens.npy", f"--output={tmp_path}/logits.npy"
        assert call("fpq-run", quantized, *files).returncode == 0
        with torch.inference_mode():
            error = relative_rms(
                np.load(tmp_path / "logits.npy"), model(tokens).numpy()
            )
        print(f"\n{options}: {layer_count} layers, relative RMS {error:.1e}")
        assert error < 1e-3

    layers = linear_layers(model.model)
    head = layers.pop("lm_head")
    for layer in layers.values():
        dequantize(layer)
    check("weights=mxfp4 exclude=lm_head", len(layers))
    dequantize(head)
    check("weights=mxfp4", len(layers) + 1)


def test_greedy_tokens_from_c(tmp_path):
    model, prompt = language.load(MODELS[1]).model, [49, 25316, 314, 253, 1238, 338]
    generation.build(BIN, tmp_path, fpq.open_checkpoint(MODELS[1]), "weights=mxfp4")
    generation.write_vocabulary(
        tmp_path, (f"{i} " for i in range(model.config.vocab_size))
    )
    tokens = subprocess.check_output(generation.get_command(tmp_path, prompt, 128))

    for layer in linear_layers(model).values():
        dequantize(layer)
    model.model.embed_tokens.weight = model.lm_head.weight
    model.generation_config.eos_token_id = None
    expected = model.generate(
        torch.tensor([prompt]), do_sample=False, max_new_tokens=128
    )
    assert list(map(int, tokens.split())) == expected[0, len(prompt) :].tolist()


def test_gpt2_in_iree(tmp_path):
    tokens = torch.tensor([[464, 2068, 7586, 21831, 18045, 625]])
    path = tmp_path / "float.mlir"
    fpq.torch.export(language.load(MODELS[0]), tokens, path)
    text = optimize("", path, "--fpq-quantize=weights=mxfp4")
    (expected,) = run(tmp_path, text, [tokens.numpy()], 1)
    assert relative_rms(run_in_iree(text, [tokens.numpy()], tmp_path), expected) < 1e-5
