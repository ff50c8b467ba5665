"""Models from JAX, iree-turbine and ONNX. `./run test models` runs this, not CI."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from iree.turbine import aot
from torch_mlir import ir, passmanager
from torch_mlir.dialects import torch as torch_dialect

import oracle
from harness import BIN, call, optimize, relative_rms, run
from hosts import run_in_iree

MXFP4 = oracle.SCHEMES["mxfp4"]
# Each weight's shape, and how many of its leading dimensions are summed over.
SHAPES = {
    "q": ((128, 4, 32), 1),
    "k": ((128, 4, 32), 1),
    "v": ((128, 4, 32), 1),
    "o": ((4, 32, 128), 2),
    "up": ((128, 512), 1),
    "down": ((512, 128), 1),
}


def block(w, x):
    h = jax.nn.standardize(x)
    q, k, v = (jnp.einsum("btd,dhk->bthk", h, w[name]) for name in "qkv")
    mixed = jax.nn.dot_product_attention(q, k, v, is_causal=True)
    x += jnp.einsum("bthk,hkd->btd", mixed, w["o"])
    return x + jax.nn.gelu(jax.nn.standardize(x) @ w["up"]) @ w["down"]


def test_jax_through_stablehlo(tmp_path):
    rng, weights, rounded = np.random.default_rng(0), {}, {}
    for name, (shape, summed) in SHAPES.items():
        weights[name] = w = rng.standard_normal(shape, np.float32) / 11
        rows = w.reshape(np.prod(shape[:summed]), -1).T
        rounded[name] = oracle.round_trip(rows, MXFP4).T.reshape(shape)
    x = rng.standard_normal((2, 9, 128), np.float32)

    stablehlo = jax.jit(lambda x: block(weights, x)).lower(x).as_text()
    flags = "--iree-stablehlo-input-transformation-pipeline", "--mlir-print-op-generic"
    linalg = subprocess.check_output(
        [BIN / "iree-opt", *flags], input=stablehlo, text=True
    )
    process = call("fpq-opt", "--fpq-quantize=weights=mxfp4", text=linalg)
    # The other two are attention's.
    assert "quantized 6 of 8 matmuls" in process.stderr
    (y,) = run(tmp_path, process.stdout, [x], 1)
    assert relative_rms(y, np.asarray(block(rounded, x))) < 1e-5


def test_turbine_with_weights_in_globals(tmp_path):
    torch.manual_seed(0)
    layers = [torch.nn.Linear(64, 96), torch.nn.Linear(96, 32)]
    model = torch.nn.Sequential(layers[0], torch.nn.GELU(), layers[1])
    x = torch.randn(2, 8, 64)
    exported = aot.export(model, x)
    exported.import_to("full")
    text = exported.mlir_module.get_asm(print_generic_op_form=True)
    process = call(
        "fpq-opt",
        "--allow-unregistered-dialect",
        "--fpq-quantize=weights=mxfp4",
        text=text,
    )
    assert "quantized 2 of 2 matmuls" in process.stderr
    assert "util.global" in text and "util.global" not in process.stdout

    with torch.no_grad():
        for layer in layers:
            layer.weight[:] = torch.from_numpy(
                oracle.round_trip(layer.weight.numpy(), MXFP4)
            )
        expected = model(x).numpy()
    for target in ("cpu", "reference"):
        y = run_in_iree(
            text,
            [x.numpy()],
            tmp_path,
            "--quantize=weights=mxfp4",
            f"--target={target}",
        )
        assert relative_rms(y, expected) < 1e-5


class Attention(torch.nn.Module):
    def __init__(self, form):
        super().__init__()
        self.form = form

    def forward(self, q, k, v, mask):
        if self.form == "written out":
            return torch.softmax(q @ k.mT / 8 + mask, -1) @ v
        attend = torch.nn.functional.scaled_dot_product_attention
        if self.form == "masked":
            return attend(q, k, v, mask > -1)
        return attend(q, k[:, :2], v[:, :2], is_causal=True, enable_gqa=True)


@pytest.mark.parametrize("form", ["written out", "masked", "causal"])
def test_attention_through_onnx(form, tmp_path):
    torch.manual_seed(0)
    inputs = *torch.randn(3, 1, 4, 24, 64), torch.randn(24, 24)
    model, path = Attention(form).eval(), tmp_path / "model.onnx"
    torch.onnx.export(model, inputs, path)
    command = sys.executable, "-m", "torch_mlir.tools.import_onnx", path
    with ir.Context() as context:
        torch_dialect.register_dialect(context)
        module = ir.Module.parse(subprocess.check_output(command, text=True))
        stages = "torch-onnx-to-torch-backend-pipeline,"
        stages += "torch-backend-to-linalg-on-tensors-backend-pipeline"
        passmanager.PassManager.parse(f"builtin.module({stages})").run(module.operation)
        text = str(module)

    raised = optimize(text, "--fpq-raise-attention")
    assert raised.count("fpq.attention") == 1
    assert ("causal(" in raised) == (form == "causal")
    (y,) = run(tmp_path, text, [x.numpy() for x in inputs], 1, "--entry=main_graph")
    assert relative_rms(y, model(*inputs).numpy()) < 1e-5


def test_jax_scan_over_stacked_layers(tmp_path):
    rng = np.random.default_rng(0)
    stack = rng.standard_normal((3, 64, 64), np.float32) / 8
    x = rng.standard_normal((5, 64), np.float32)

    def model(stack, x):
        return jax.lax.scan(lambda h, w: (jnp.tanh(h @ w), None), x, stack)[0]

    stablehlo = jax.jit(lambda x: model(stack, x)).lower(x).as_text()
    flags = "--iree-stablehlo-input-transformation-pipeline", "--mlir-print-op-generic"
    linalg = subprocess.check_output(
        [BIN / "iree-opt", *flags], input=stablehlo, text=True
    )
    process = call("fpq-opt", "--fpq-quantize=weights=mxfp4", text=linalg)
    assert "quantized 1 of 1 matmuls" in process.stderr, process.stderr
    assert "stay in" not in process.stderr
    (y,) = run(tmp_path, process.stdout, [x], 1)
    rounded = oracle.round_trip(stack.mT.copy(), MXFP4).mT
    assert relative_rms(y, np.asarray(model(rounded, x))) < 1e-5
