"""A layer that quantizing would not shrink stays in floats, with a remark."""

import copy

import pytest
import torch
from torch import nn

import fpq
import fpq.torch
from fpq.torch import backend
from tiny_transformers import assert_close

REASONS = {1: "outer product", 2: "512 bytes would take"}
SWAPS = {
    "quantize_": lambda model, x: fpq.torch.quantize_(model, "mxfp4"),
    "refine_": lambda model, x: fpq.torch.refine_(model, [x], "mxfp4"),
    "prepare_qat_": lambda model, x: fpq.torch.prepare_qat_(model, "mxfp4"),
}


def make_model(k):
    return nn.Sequential(nn.Linear(k, 64), nn.Linear(64, 8)), torch.randn(16, k)


@pytest.mark.parametrize("swap", SWAPS)
@pytest.mark.parametrize("k", REASONS)
def test_swaps(swap, k):
    model, x = make_model(k)
    floats = copy.deepcopy(model)
    with pytest.warns(fpq.Remark, match=f"0: left in float, since .*{REASONS[k]}"):
        SWAPS[swap](model, x)
    hidden = floats[0](x)
    assert torch.equal(model[0](x), hidden)
    assert not torch.allclose(model[1](hidden), floats[1](hidden), atol=1e-3)


@pytest.mark.parametrize("k", REASONS)
def test_backend(k):
    model, x = make_model(k)
    torch.compiler.reset()
    options = {"weights": "mxfp4"}
    compiled = torch.compile(model[:1], backend=backend.compile_graph, options=options)
    with pytest.warns(fpq.Remark, match=REASONS[k]):
        assert_close(compiled(x), model[0](x))


@pytest.mark.parametrize("k", REASONS)
def test_calibration(k):
    model, x = make_model(k)
    with pytest.warns(fpq.Remark, match=REASONS[k]):
        assert list(fpq.torch.calibrate(model, [x])) == ["1"]


def test_a_cast_is_made_as_asked():
    model, _ = make_model(2)
    assert isinstance(fpq.torch.quantize_(model, "<f32>")[0].weight, fpq.torch.Weight)
