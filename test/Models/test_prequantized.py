"""Quantized weights as ONNX and torchao give them, against their own runtimes."""

import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper
from torchao import quantization

import fpq
import fpq.torch
from bench import zoo
from harness import BIN, call, relative_rms

RNG = np.random.default_rng(0)
M, N, K, BLOCK = 5, 24, 128, 32


def draw(shape, dtype, low=0, high=256):
    return RNG.integers(low, high, shape).astype(dtype)


def draw_scales(*shape):
    return RNG.uniform(0.01, 0.02, shape).astype(np.float32)


def dequantize(constants, **attributes):
    nodes = [
        helper.make_node("DequantizeLinear", [*constants], ["w"], **attributes),
        helper.make_node("MatMul", ["x", "w"], ["y"]),
    ]
    return nodes, constants


def multiply_nibbles(**zero_points):
    constants = {
        "codes": draw((N, K // BLOCK, BLOCK // 2), np.uint8),
        "scales": draw_scales(N * K // BLOCK),
    } | zero_points
    sizes = {"K": K, "N": N, "bits": 4, "block_size": BLOCK}
    inputs = ["x", *constants]
    node = helper.make_node(
        "MatMulNBits", inputs, ["y"], domain="com.microsoft", **sizes
    )
    return [node], constants


GRAPHS = {
    "for the tensor": dequantize(
        {"q": draw((K, N), np.uint8), "s": draw_scales(), "z": draw((), np.uint8)}
    ),
    "for each column": dequantize(
        {
            "q": draw((K, N), np.int8, -128, 128),
            "s": draw_scales(N),
            "z": np.zeros(N, np.int8),
        },
        axis=1,
    ),
    "MatMulNBits": multiply_nibbles(),
    "MatMulNBits with zero points": multiply_nibbles(
        zeros=draw(N * K // BLOCK // 2, np.uint8)
    ),
}


def check(path, entry, x, expected):
    remarks = call(
        "fpq-opt", path, "--fpq-quantize=weights=mxfp4", "-o", "/dev/null"
    ).stderr
    assert "kept its codes" in remarks, remarks
    for options in (None, "remarks=false"):
        actual = fpq.compile(path, quantize=options)[entry](x)
        assert relative_rms(actual, expected) < 1e-6


@pytest.mark.parametrize("name", GRAPHS)
def test_onnx(name, tmp_path):
    nodes, constants = GRAPHS[name]
    graph = helper.make_graph(
        nodes,
        "main",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, M, K])],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [1, M, N])],
        [numpy_helper.from_array(np.asarray(v), key) for key, v in constants.items()],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
    onnx.save(model, tmp_path / "model.onnx")
    # Only IREE's copy of torch-mlir has this op.
    first = BIN / "iree-opt" if "NBits" in name else None
    zoo.convert_onnx(tmp_path / "model.onnx", tmp_path / "model.mlir", first)
    x = RNG.standard_normal((1, M, K), np.float32)
    # Its fused kernels would round the activations.
    session = zoo.open_onnx(tmp_path / "model.onnx", 1, optimizes=False)
    check(tmp_path / "model.mlir", "main", x, session.run(None, {"x": x})[0])


@pytest.mark.parametrize(
    "config",
    [
        quantization.Int8WeightOnlyConfig(),
        quantization.IntxWeightOnlyConfig(torch.int4, quantization.PerGroup(BLOCK)),
    ],
    ids=["int8", "int4"],
)
def test_torchao(config, tmp_path):
    torch.manual_seed(0)
    model, x = torch.nn.Sequential(torch.nn.Linear(K, N)).eval(), torch.randn(M, K)
    quantization.quantize_(model, config)
    fpq.torch.export(model, x, tmp_path / "model.mlir")
    check(tmp_path / "model.mlir", "main", x.numpy(), model(x).detach().numpy())
