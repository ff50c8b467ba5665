"""Training's three matmuls, against the oracle."""

import copy

import pytest
import torch
from torch import nn

import fpq
import oracle
from tiny_transformers import assert_close, build, get_logits


def build_layer():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(64, 48))


def round_trip(x, name, rule="floor"):
    x, scheme = x.detach().numpy(), oracle.SCHEMES[name]
    return torch.from_numpy(
        oracle.dequantize(oracle.quantize(x, scheme, rule), scheme, x.shape)
    )


def differentiate(model, x, gradient):
    y = model(x.requires_grad_())
    return y, *torch.autograd.grad(y, [x, model[0].weight], gradient)


@pytest.mark.parametrize(
    ("precision", "values", "gradients"),
    [("fp8", ["fp8_tensor"], ["fp8_e5m2"]), ("mxfp8", *[["mxfp8_e4m3", "rceil"]] * 2)],
)
def test_eight_bits(precision, values, gradients):
    model, x, dy = (
        fpq.torch.train_in_(build_layer(), precision),
        torch.randn(37, 64),
        torch.randn(37, 48),
    )
    (y, dx, dw), w = differentiate(model, x, dy), model[0].weight
    assert_close(y, round_trip(x, *values) @ round_trip(w, *values).T + model[0].bias)
    assert_close(dx, round_trip(dy, *gradients) @ round_trip(w.T, *values).T)
    assert_close(dw, round_trip(dy.T, *gradients) @ round_trip(x.T, *values).T)


def test_nvfp4_gradients_are_noisy_but_unbiased():
    model, x, dy = (
        fpq.torch.train_in_(build_layer(), "nvfp4"),
        torch.randn(37, 64),
        torch.randn(37, 48),
    )
    ys, dxs, dws = zip(*(differentiate(model, x, dy) for _ in range(300)), strict=True)
    w = round_trip(model[0].weight, "nvfp4_2d")
    assert_close(ys[0], round_trip(x, "nvfp4") @ w.T + model[0].bias)
    assert (dxs[0] - dy @ w).norm() > 0.1 * (dy @ w).norm()
    # What is left is the clipping of each block's largest value, and the rounding of x.
    assert_close(sum(dxs) / 300, dy @ w, 0.02)
    assert_close(sum(dws) / 300, dy.T @ x, 0.11)


@pytest.mark.parametrize("precision", ["fp8", "mxfp8", "nvfp4"])
@pytest.mark.parametrize("fault", [torch.nan, torch.inf])
def test_the_loss_scaler_sees_a_bad_gradient(precision, fault):
    model, scaler = (
        fpq.torch.train_in_(build_layer(), precision),
        torch.amp.GradScaler("cpu", 1024),
    )
    optimizer, before = torch.optim.SGD([model[0].weight], 0.1), model[0].weight.clone()
    for factor, scale in ((fault, 512), (1, 512)):
        factors = torch.ones(16, 48)
        factors[3, 5] = factor
        optimizer.zero_grad()
        scaler.scale((model(torch.randn(16, 64)) * factors).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        assert (scaler.get_scale(), torch.equal(model[0].weight, before)) == (
            scale,
            factor != 1,
        )


@pytest.mark.parametrize("activations", [None, "nvfp4"])
def test_aware_training_has_the_deployed_forward_pass(activations):
    model = fpq.torch.prepare_qat_(build("gpt2"), "nvfp4", activations)
    logits = get_logits(model)
    assert torch.equal(
        logits, get_logits(fpq.torch.quantize_(build("gpt2"), "nvfp4", activations))
    )
    assert torch.equal(logits, get_logits(fpq.torch.finish_qat_(model)))


def test_gradients_pass_straight_through():
    model, x, dy = (
        fpq.torch.prepare_qat_(build_layer(), "mxfp4", "int8"),
        torch.randn(9, 64),
        torch.randn(9, 48),
    )
    _, dx, dw = differentiate(model, x, dy)
    assert_close(dx, dy @ round_trip(model[0].weight, "mxfp4"))
    assert_close(dw, dy.T @ round_trip(x, "int8"))


def test_lora_on_a_frozen_nf4_base():
    model, x = fpq.torch.quantize_(build_layer(), "nf4_dq"), torch.randn(256, 64)
    base, target = (
        copy.deepcopy(model),
        model(x).detach() + x[:, :2] @ torch.randn(2, 48),
    )
    fpq.torch.add_lora_(model, rank=4)
    assert torch.equal(model(x), base(x))
    trained = [w for w in model.parameters() if w.requires_grad]
    assert [tuple(w.shape) for w in trained] == [(4, 64), (48, 4)]
    optimizer = torch.optim.Adam(trained, 0.03)
    for _ in range(300):
        optimizer.zero_grad()
        (model(x) - target).square().mean().backward()
        optimizer.step()
    assert_close(model(x), target, 0.02)
    assert torch.equal(model[0].weight, base[0].weight)


@pytest.mark.parametrize(
    ("options", "changed"),
    [
        ({}, {"experts.0", "experts.1"}),
        ({"exclude": "gate"}, {"experts.0", "experts.1"}),
        ({"include": "gate"}, {"gate"}),
    ],
)
def test_a_router_trains_in_floats_unless_it_is_named(options, changed):
    experts = nn.ModuleList(nn.Linear(64, 64) for _ in range(2))
    before = nn.ModuleDict({"gate": nn.Linear(64, 2), "experts": experts})
    after = fpq.torch.train_in_(copy.deepcopy(before), "nvfp4", **options)
    x = torch.randn(4, 64)
    for name in ("gate", "experts.0", "experts.1"):
        outputs = (model.get_submodule(name)(x) for model in (before, after))
        assert torch.equal(*outputs) == (name not in changed)
