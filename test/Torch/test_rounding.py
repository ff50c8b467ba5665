"""The parts of calibration: its tables, rounding with feedback, and tuning."""

import copy
import dataclasses
import warnings

import numpy as np
import pytest
import torch
from torch import nn

import fpq.torch
from fpq.torch import Method, descent, gptq
from fpq.torch.grid import Grid
from tiny_transformers import build

CPU = torch.device("cpu")
FITTED = Method(gptq=True, search=True)


def create_grid(w, scheme):
    return Grid(fpq.quantize(w, scheme), CPU)


def draw_moment(size, rank):
    factor = torch.randn(size, rank)
    return factor @ factor.T / rank + torch.eye(size) / 20


@pytest.mark.parametrize(
    "scheme",
    [
        *("nvfp4", "mxfp4", "mxint8", "mxfp8_e4m3", "int4", "iq4_nl"),
        "<f4E2M1FN, block = [16], scale = f8E4M3FN, divisor = f32>",
        "<!fpq.codebook<[-0.9, -0.2, 0.7]>, block = [8], scale = bf16>",
    ],
)
def test_a_grid_holds_what_the_codec_gives(scheme):
    w = torch.randn(5, 70) * torch.logspace(-3, 1, 5)[:, None]
    q, grid = fpq.quantize(w, scheme), create_grid(w, scheme)
    values = torch.from_numpy(q.dequantize())
    rounded = grid.round(values, grid.find_scales(q))
    torch.testing.assert_close(grid.decode(rounded), values, rtol=1e-6, atol=0)
    assert np.array_equal(grid.encode(rounded).dequantize(), q.dequantize())


def test_feedback_is_the_optimal_brain_surgeon():
    """The oracle solves for the best remaining floats again after each column."""
    w, hessian = torch.randn(6, 40), draw_moment(40, 10).double()
    q, grid = fpq.quantize(w, "int4"), create_grid(w, "int4")
    steps = torch.from_numpy(q.scales.astype("f8")).repeat_interleave(32, 1)[:, :40]
    order = gptq.plan_columns(hessian, 32)[0].order.tolist()
    expected = w.double()
    for count, column in enumerate(order, 1):
        codes = (expected[:, column] / steps[:, column]).round().clamp(-8, 7)
        expected[:, column] = codes * steps[:, column]
        done, left = order[:count], order[count:]
        pull = hessian[left][:, done] @ (w - expected)[:, done].T
        expected[:, left] = (
            w[:, left] + torch.linalg.solve(hessian[left][:, left], pull).T
        )
    rounded = gptq.round_with_feedback(w, grid, hessian, scales=grid.find_scales(q))
    assert torch.equal(grid.decode(rounded), expected.float())


@pytest.mark.parametrize("scheme", ["nvfp4", "mxfp4", "int8_row"])
def test_rows_make_up_for_each_other(scheme):
    w, hessian, fisher = torch.randn(64, 160), draw_moment(160, 40), draw_moment(64, 4)
    grid = create_grid(2 * w, scheme)
    errors = [
        grid.decode(gptq.round_with_feedback(w, grid, hessian, each)) - w
        for each in (fisher, None)
    ]
    both, columns = ((fisher @ e @ hessian @ e.T).trace() for e in errors)
    assert both < 0.5 * columns


def test_scales_are_chosen_for_the_values_that_are_rounded():
    w, hessian = torch.randn(256, 128), draw_moment(128, 32)
    grid = create_grid(2 * w, "nvfp4")
    errors = [
        grid.decode(gptq.round_with_feedback(w, grid, hessian, scales=scales)) - w
        for scales in (None, gptq.search_scales(w, grid, hessian.diagonal()))
    ]
    as_rounded, beforehand = ((e @ hessian @ e.T).trace() for e in errors)
    assert as_rounded < 0.9 * beforehand


@pytest.mark.parametrize("scheme", ["iq4_nl", "nf4", "nvfp4", "int4"])
def test_the_search_is_no_worse_than_the_plain_rule(scheme):
    w = torch.randn(64, 256)
    grid = create_grid(2 * w, scheme)
    found = grid.decode(grid.round(w, gptq.search_scales(w, grid, torch.ones(256))))
    plain = torch.from_numpy(fpq.quantize(w, scheme).dequantize())
    assert (found - w).norm() < 1.02 * (plain - w).norm()


class Block(nn.Module):
    def __init__(self, activate):
        super().__init__()
        self.up, self.down, self.activate = (
            nn.Linear(64, 96),
            nn.Linear(96, 64),
            activate,
        )
        self.alias = self.up

    def forward(self, x):
        return x + self.down(input=self.activate(self.up(x)))


class Chain(nn.Module):
    """Its result depends mostly on a few directions of the last block's output."""

    def __init__(self, activate=torch.relu):
        super().__init__()
        torch.manual_seed(0)
        self.blocks = nn.ModuleList([Block(activate), Block(activate)])
        self.register_buffer("readout", torch.randn(64, 4))

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return x @ self.readout


def measure(method, *schemes, samples=16, **options):
    """Returns the error on inputs that calibration has not seen."""
    model, x = Chain(), torch.randn(samples + 4, 256, 64)
    with warnings.catch_warnings():
        warnings.simplefilter("error", fpq.Remark)
        fpq.torch.refine_(model, x[4:], *schemes, method=method, **options)
    with torch.no_grad():
        return (model(x[:4]) - Chain()(x[:4])).norm().item()


def test_the_fit_favours_what_the_result_depends_on():
    weighted = dataclasses.replace(FITTED, fisher=True)
    assert measure(weighted, "nvfp4") < 0.95 * measure(FITTED, "nvfp4")


@pytest.mark.parametrize(
    ("weights", "activations", "rank"),
    [("mxfp4", None, 0), ("iq4_nl", None, 0), ("int4", "int8", 4)],
)
def test_tuning_lowers_the_error(weights, activations, rank):
    plain = Method(hadamard=32, smoothing=True) if activations else Method()
    errors = [
        measure(method, weights, activations, rank=rank)
        for method in (dataclasses.replace(plain, epochs=8), plain)
    ]
    assert errors[0] < 0.9 * errors[1]


def test_scales_are_tuned_too(monkeypatch):
    monkeypatch.setattr(descent, "ELEMENT_RATE", 0)
    assert measure(Method(epochs=8), "int4") < 0.98 * measure(Method(), "int4")


def test_tuning_that_harms_is_undone(monkeypatch):
    monkeypatch.setattr(descent, "ELEMENT_RATE", 5)
    assert measure(Method(epochs=1), "mxfp4") == measure(Method(), "mxfp4")


def test_too_few_samples_to_tune():
    with pytest.raises(fpq.Remark, match="not tuned by gradient, since that takes 8"):
        measure(None, "nvfp4", samples=7)


@pytest.mark.parametrize(
    "activate",
    [lambda x: x.sigmoid().mul_(2), lambda x: torch.from_numpy(np.tanh(x.numpy()))],
)
def test_a_model_with_no_backward_pass_is_still_fitted(activate):
    x = torch.randn(8, 64, 64)
    with pytest.warns(fpq.Remark, match="differentiating them fails .*'blocks.0'"):
        model = fpq.torch.refine_(Chain(activate), x, "nvfp4")
    fitted = fpq.torch.refine_(Chain(activate), x, "nvfp4", method=FITTED)
    with torch.no_grad():
        assert torch.equal(model(x), fitted(x))


def divergence(model, floats):
    tokens = torch.randint(96, (1, 16, 32), device=floats.device)
    return fpq.torch.evaluate(model, tokens, floats).kl_divergence


@pytest.mark.parametrize("name", ["llama", "gpt2"])
def test_models_as_training_leaves_them(name):
    floats = build(name).half() if name == "gpt2" else build(name)
    model = copy.deepcopy(floats).requires_grad_(name == "gpt2")
    if name == "llama":
        model.train().gradient_checkpointing_enable()
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "(?s).*not tuned", fpq.Remark)
        fpq.torch.refine_(model, torch.randint(96, (8, 4, 32)), "mxfp4")
    assert all(parameter.grad is None for parameter in model.parameters())
    plain = fpq.torch.quantize_(copy.deepcopy(floats), "mxfp4")
    assert divergence(model.eval(), floats) < 0.7 * divergence(plain, floats)


def test_every_tensor_is_made_on_a_given_device():
    """As on a GPU, the default device is not the model's."""
    x = torch.randn(8, 64, 64)
    expected, model = (Chain() for _ in range(2))
    fpq.torch.refine_(expected, x, "nvfp4", "nvfp4", rank=2)
    with torch.device("meta"):
        fpq.torch.refine_(model, x, "nvfp4", "nvfp4", rank=2)
    assert torch.equal(model(x), expected(x))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a card")
@pytest.mark.parametrize("name", ["llama", "mixtral"], ids="sm_any-{}".format)
@pytest.mark.parametrize("activations", [None, "nvfp4"])
def test_on_a_card(name, activations):
    floats, samples = build(name).cuda(), torch.randint(96, (8, 4, 32), device="cuda")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "(?s).*not tuned", fpq.Remark)
        model = fpq.torch.refine_(copy.deepcopy(floats), samples, "nvfp4", activations)
    assert all(parameter.is_cuda for parameter in model.parameters())
    plain = fpq.torch.quantize_(copy.deepcopy(floats), "nvfp4", activations)
    assert divergence(model, floats) < divergence(plain, floats)
