"""No call with PyTorch's tensors cuts a graph in silence."""

import warnings

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad

import fpq
from scripts import run_script
from tiny_transformers import assert_close

MODULE = """
func.func @main(%n: f32, %x: tensor<4xf32>) -> tensor<4xf32> {
  %y = arith.mulf %x, %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
func.func @square(%x: tensor<4xf32>) -> (tensor<4xf32> {fpq.updates = 0}) {
  %y = arith.mulf %x, %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
"""


@pytest.fixture
def q():
    return fpq.quantize(torch.randn(24, 64), "nvfp4")


def decode(q):
    return torch.from_numpy(q.dequantize())


@pytest.mark.parametrize(
    ("dtype", "activations"),
    [
        (torch.float32, None),
        (torch.float32, "int8"),
        (torch.bfloat16, None),
        (torch.float16, None),
        (torch.float64, None),
    ],
)
def test_matmul(q, dtype, activations):
    for shape in ((64,), (5, 64), (2, 3, 64), (0, 64)):
        x = torch.randn(shape[::-1], dtype=dtype).permute(*range(len(shape))[::-1])
        y = fpq.matmul(x.requires_grad_(), q, activations)
        assert torch.equal(y, fpq.matmul(x.detach(), q, activations))
        dy = torch.randn_like(y)
        y.mul_(2).backward(dy)
        expected = (2 * dy.double() @ decode(q).double()).to(y.dtype).to(dtype)
        tolerance = {"rtol": torch.finfo(y.dtype).eps, "atol": 1e-4}
        torch.testing.assert_close(x.grad, expected, **tolerance)


def test_matmul_records_nothing_under_no_grad(q):
    x = torch.randn(2, 64, requires_grad=True)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert not fpq.matmul(x, q).requires_grad


def differentiate_twice(f, x):
    (first,) = torch.autograd.grad(f(x.requires_grad_()).sum(), x, create_graph=True)
    return torch.autograd.grad(first.square().sum(), x)[0]


def push_forward(f, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(f(forward_ad.make_dual(x, x.cos()))).tangent


def differentiate_compiled(f, x):
    y = torch.compile(f, backend="aot_eager")(x.requires_grad_())
    return torch.autograd.grad(y.sum(), x)[0]


@pytest.mark.parametrize(
    "differentiate",
    [
        differentiate_twice,
        push_forward,
        differentiate_compiled,
        lambda f, x: torch.func.jacrev(f)(x),
        lambda f, x: torch.func.jacfwd(f)(x),
        lambda f, x: torch.func.vmap(torch.func.grad(lambda row: f(row).sum()))(x),
    ],
    ids=["twice", "forward", "compiled", "jacrev", "jacfwd", "per-sample"],
)
def test_other_derivatives_of_matmul(q, differentiate):
    x, w = torch.randn(3, 64), decode(q)
    assert_close(
        differentiate(lambda x: fpq.matmul(x, q).square(), x.clone()),
        differentiate(lambda x: (x @ w.T).square(), x.clone()),
    )


def test_matmul_needs_no_import_of_the_layers():
    script = """
    import sys, torch, fpq
    x = torch.ones(2, 32, requires_grad=True)
    fpq.matmul(x, fpq.quantize(torch.ones(3, 32), "mxfp4")).sum().backward()
    print(x.grad.unique().tolist(), "fpq.torch" in sys.modules)
    """
    assert run_script(script) == "[3.0] False\n"


def test_a_compiled_function_warns():
    module, x = fpq.compile(MODULE), torch.ones(4, requires_grad=True)
    for call, index in (
        (lambda: module(1, x), 1),
        (lambda: module["main"](x.sum(), x.detach()), 0),
        (lambda: module["square"](x * 2), 0),
        (lambda: push_forward(lambda dual: module(1, dual), x.detach()), 1),
    ):
        with pytest.warns(fpq.Remark, match=f"will reach argument {index}") as remarks:
            call()
        assert __file__ in (remark.filename for remark in remarks)
    with warnings.catch_warnings(action="error"):
        module(1, x.detach())
        with torch.no_grad():
            module(1, x)
        fpq.quantize(nn.Linear(32, 4).weight, "mxfp4")


def test_autograd_sees_an_update_in_place():
    x, state = torch.ones(4, requires_grad=True), torch.full([4], 3.0)
    y = (x * state).sum()
    fpq.compile(MODULE)["square"](state)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


@pytest.mark.parametrize(
    "change",
    [fpq.torch.quantize_, fpq.torch.prepare_qat_],
    ids=lambda change: change.__name__,
)
def test_layers_refuse_what_they_cannot_differentiate(change):
    model = change(nn.Sequential(nn.Linear(64, 8)))
    with pytest.raises((fpq.Error, NotImplementedError), match=r"forward[- ]mode"):
        push_forward(model, torch.randn(2, 64))
    with pytest.raises(RuntimeError, match="no autograd formula"):
        differentiate_twice(lambda x: model(x).square(), torch.randn(2, 64))
