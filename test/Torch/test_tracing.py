"""PyTorch's tracers and transforms see each of fpq's matmuls."""

import pytest
import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

import fpq
import fpq.torch
from scripts import run_script
from tiny_transformers import assert_close


@pytest.fixture
def q():
    return fpq.quantize(torch.randn(24, 64), "nvfp4")


def export(function, x):
    class Model(nn.Module):
        def forward(self, x):
            return function(x)

    return torch.export.export(Model(), (x,), strict=False).module()


TRACERS = {
    "make_fx": lambda f, x: make_fx(f)(x),
    "before dispatch": lambda f, x: make_fx(f, pre_dispatch=True)(x),
    "symbolic": lambda f, x: make_fx(
        f, tracing_mode="symbolic", _allow_non_fake_inputs=True
    )(x),
    "functionalized": lambda f, x: make_fx(torch.func.functionalize(f))(x),
    "vmap": lambda f, x: make_fx(torch.vmap(f))(x),
    "export": export,
}


@pytest.mark.parametrize("tracer", TRACERS)
@pytest.mark.parametrize(
    "activations", [None, fpq.Activations("fp8_tensor", scale=0.01)]
)
def test_a_trace_follows_its_input(q, tracer, activations):
    def function(x):
        return fpq.matmul(x, q, activations)

    graph = TRACERS[tracer](function, torch.ones(3, 2, 64))
    x = torch.randn(3, 2, 64)
    assert_close(graph(x), function(x))


def test_a_trace_has_gradients_and_constants_of_its_own(q):
    x, w = torch.randn(2, 64, requires_grad=True), torch.from_numpy(q.dequantize())
    graph = make_fx(lambda x: fpq.matmul(x, q))(x)
    graph(x).sum().backward()
    assert_close(x.grad, w.sum(0).expand(2, 64))
    for node in graph.graph.find_nodes(op="get_attr"):
        getattr(graph, node.target).zero_()
    assert_close(fpq.matmul(x, q), x @ w.T)


def test_vmap(q):
    x = torch.randn(2, 3, 64, requires_grad=True)
    y = torch.vmap(lambda x: fpq.matmul(x, q), in_dims=1, out_dims=1)(x)
    assert_close(y, fpq.matmul(x, q))
    assert y.requires_grad


def test_no_grad_inside_a_transform(q):
    def function(x):
        with torch.no_grad():
            factor = fpq.matmul(x, q).sum()
        return (factor * x).sum()

    x = torch.randn(64)
    assert_close(torch.func.grad(function)(x), fpq.matmul(x, q).sum().expand(64))


@pytest.mark.parametrize("tracer", ["make_fx", "vmap"])
def test_a_quantized_layer(tracer):
    model = fpq.torch.quantize_(nn.Sequential(nn.Linear(64, 8)))
    x = torch.randn(3, 2, 64)
    with torch.no_grad():
        assert_close(TRACERS[tracer](model, torch.ones_like(x))(x), model(x))


def test_a_compiled_function_warns():
    module = fpq.compile("""func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      return %x : tensor<4xf32> }""")
    with pytest.warns(fpq.Remark, match="as a constant"):
        make_fx(lambda x: module(x))(torch.ones(4))


def test_tracing_leaves_the_threads_alone():
    run_script("""
    import sys, fpq, torch
    from torch.fx.experimental.proxy_tensor import make_fx

    q = fpq.quantize(torch.ones(8, 64), "mxfp4")
    graph = make_fx(lambda x: fpq.matmul(x, q))(torch.ones(1, 64))
    assert (graph(torch.full((1, 64), 2.0)) == 128).all()
    assert "fpq.torch" not in sys.modules
    """)
