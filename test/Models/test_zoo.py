"""The models of `./run bench models`, against their frameworks."""

import re

import numpy as np
import pytest
import torch

import fpq
import fpq.torch
from bench import zoo
from harness import call, relative_rms
from rounding import round_weights_


def quantize(path):
    """Returns the module's text without its blobs, and its file."""
    quantized = path.with_name("quantized.mlirbc")
    flags = "--fpq-quantize=weights=int4 embeddings=true", "--emit-bytecode"
    remarks = call("fpq-opt", path, *flags, "-o", quantized).stderr
    text = call(
        "fpq-opt", quantized, "--mlir-elide-resource-strings-if-larger=0"
    ).stdout
    before = int(re.search(r"(\d+) bytes of weights", remarks)[1])
    floats = re.findall(r"constant dense_resource<.*> : tensor<([\dx]+)xf32>", text)
    assert sum(4 * np.prod([*map(int, s.split("x"))]) for s in floats) < before / 10
    return text, quantized


@pytest.mark.parametrize("name", zoo.TORCH_MODELS)
def test_torch(name, tmp_path):
    torch.manual_seed(0)
    model, inputs = zoo.TORCH_MODELS[name]()
    fpq.torch.export(model.eval(), inputs, tmp_path / "model.mlir")
    text, path = quantize(tmp_path / "model.mlir")
    round_weights_(model, text)
    results = fpq.compile(path)(*inputs.values())
    actual = results[0] if isinstance(results, tuple) else results
    with torch.no_grad():
        assert relative_rms(actual.numpy(), model(**inputs)[0].numpy()) < 1e-4


@pytest.mark.parametrize("name", zoo.ONNX_MODELS)
def test_onnx(name, tmp_path):
    model = zoo.export(name, tmp_path / "model.mlir", 2)
    _, path = quantize(tmp_path / "model.mlir")
    source = path if "int8" in name else tmp_path / "model.mlir"
    actual = fpq.compile(source)[model.entry](*model.inputs)
    assert relative_rms(actual, model.run_peer()) < model.tolerance
