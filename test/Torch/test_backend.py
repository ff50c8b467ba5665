"""The backend of `torch.compile` always computes with a model's present weights."""

import copy

import pytest
import torch
from torch import nn

from fpq.torch import backend
from fpq.torch.checksums import compute_checksums
from tiny_transformers import assert_close, decode_weights


def compile_model(model, scheme=None):
    torch.compiler.reset()
    options = {"weights": scheme} if scheme else None
    return torch.compile(model, backend=backend.compile_graph, options=options)


def assert_is_current(compiled, model, x, scheme):
    reference = decode_weights(copy.deepcopy(model), scheme) if scheme else model
    assert_close(compiled(x), reference(x))


def step_one_row(w):
    w.grad = torch.zeros_like(w)
    w.grad[13] = 1
    torch.optim.SGD([w], 0.5, fused=True).step()


@pytest.mark.parametrize("scheme", [None, "nvfp4"])
def test_every_edit_is_seen(scheme):
    model, x = nn.Sequential(nn.Linear(64, 40)), torch.randn(3, 64)
    compiled, w = compile_model(model, scheme), model[0].weight
    view = w.detach().numpy()
    for edit in (
        lambda: None,
        lambda: w.data[17, 33].fill_(2),
        lambda: view[39, 1:2].fill(-3),
        lambda: step_one_row(w),
        lambda: w.data[17].copy_(w.data[17].flip(0)),
        lambda: w.data[1:3].copy_(w.data[1:3].flip(0)),
        lambda: w.data[21, 2:4].neg_(),
        lambda: setattr(w, "data", torch.randn(64, 40).T),
    ):
        edit()
        assert_is_current(compiled, model, x, scheme)


@pytest.mark.parametrize("scheme", [None, "nvfp4"])
def test_inference_mode(scheme):
    with torch.inference_mode():
        model, x = nn.Sequential(nn.Linear(64, 40)), torch.randn(3, 64)
        compiled = compile_model(model, scheme)
        for _ in range(2):
            assert_is_current(compiled, model, x, scheme)
            model[0].weight[7, 9] += 1


def test_a_weight_that_stays_is_packed_once():
    model, x = nn.Sequential(nn.Linear(64, 40)), torch.randn(3, 64)
    compiled, w = compile_model(model), model[0].weight
    with torch.inference_mode():
        compiled(x)
    (first,) = backend.packed[w].values()
    compiled(x.requires_grad_()).sum().backward()
    assert_close(x.grad, w.sum(0).expand(3, 64))
    (second,) = backend.packed[w].values()
    assert second is first


def test_a_gradient_penalty_reaches_the_weight():
    model = nn.Sequential(nn.Linear(64, 40))
    x = torch.randn(3, 64, requires_grad=True)

    def penalize(f):
        (slope,) = torch.autograd.grad(f(x).sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), model[0].weight)[0]

    assert_close(penalize(compile_model(model)), penalize(model))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("length", [1, 131])
def test_each_bit_changes_its_rows_checksum(dtype, length):
    row = torch.randn(length).to(dtype)
    count = 8 * row.nbytes
    rows, bits = row.repeat(count, 1), torch.arange(count)
    rows.view(torch.uint8)[bits, bits // 8] ^= (1 << bits % 8).byte()
    assert (compute_checksums(rows) != compute_checksums(row[None])).all()
