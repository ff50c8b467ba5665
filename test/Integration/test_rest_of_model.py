"""The ops around the matmuls, once fused and vectorized, against numpy."""

import math
import re

import numpy as np
import pytest

from harness import DTYPES, Module, assert_same_bits, optimize, tensor_type

pytestmark = pytest.mark.parametrize("target", ["cpu", "sm_89", "sm_90a"])
SHAPES = [(3, 1), (67, 131), (2, 4099)]
FUNCTIONS = {
    "exp": np.exp,
    "tanh": np.tanh,
    "erf": np.vectorize(math.erf),
    "sin": np.sin,
    "cos": np.cos,
    "log": np.log,
    "rsqrt": lambda x: 1 / np.sqrt(x),
}


def softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("axis", [0, 1])
def test_masked_softmax(axis, dynamic, target, tmp_path):
    rng, module, expected = np.random.default_rng(0), Module(), []
    for shape in SHAPES:
        x = 20 * rng.standard_normal(shape, np.float32)
        keep = (rng.random(shape) < 0.7) | (np.indices(shape)[axis] == 0)
        floats, never = tensor_type(x, dynamic), np.full_like(x, -np.inf)
        bools = floats.replace("f32", "i1")
        values = [module.parameter(bools, [keep])]
        values += [module.argument(array, dynamic) for array in (x, never)]
        masked = module.op(f"arith.select {', '.join(values)} : {bools}, {floats}")
        shares = module.op(
            f"linalg.softmax dimension({axis}) ins({masked} : {floats})"
            f" outs({masked} : {floats}) -> {floats}"
        )
        module.result(shares, floats)
        expected.append(softmax(np.where(keep, x, never).astype(float), axis))
    for actual, exact in zip(
        module.run(tmp_path, f"--target={target}"), expected, strict=True
    ):
        np.testing.assert_allclose(actual, exact, rtol=2e-5, atol=1e-37)


@pytest.mark.parametrize("dtype", ["f32", "bf16", "f16"])
def test_math_functions(dtype, target, tmp_path):
    specials = [0, np.inf, -np.inf, np.nan, 200, -200, 60000]
    x = np.concatenate([specials, np.linspace(-9, 9, 997)]).astype(DTYPES[dtype])
    module = Module()
    value = module.argument(x)
    for name in FUNCTIONS:
        module.result(
            module.op(f"math.{name} {value} : {tensor_type(x)}"), tensor_type(x)
        )
    tolerance = {"f32": 2e-6, "bf16": 2**-7, "f16": 2**-10}[dtype]
    for (name, function), actual in zip(
        FUNCTIONS.items(), module.run(tmp_path, f"--target={target}"), strict=True
    ):
        with np.errstate(all="ignore"):
            exact = function(x.astype(float)).astype(x.dtype).astype(float)
        np.testing.assert_allclose(actual, exact, tolerance, 1e-37, err_msg=name)


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_reshaping_dynamic_sizes(dtype, target, tmp_path):
    x = np.random.default_rng(1).standard_normal((6, 35)).astype(DTYPES[dtype])
    module, matrix, cube = Module(), tensor_type(x, True), f"tensor<?x?x?x{dtype}>"
    value = module.argument(x, dynamic=True)
    six, five, seven = (module.parameter("index", [np.array(n)]) for n in (6, 5, 7))
    split = module.op(
        f"tensor.expand_shape {value} [[0], [1, 2]] output_shape"
        f" [{six}, {five}, {seven}] : {matrix} into {cube}"
    )
    empty = module.op(f"tensor.empty({seven}, {six}, {five}) : {cube}")
    moved = module.op(
        f"linalg.transpose ins({split} : {cube}) outs({empty} : {cube})"
        " permutation = [2, 0, 1]"
    )
    joined = module.op(
        f"tensor.concat dim(1) {moved}, {moved} : ({cube}, {cube}) -> {cube}"
    )
    module.result(joined, cube)
    (actual,) = module.run(tmp_path, f"--target={target}")
    assert_same_bits(actual, np.tile(x.reshape(6, 5, 7).transpose(2, 0, 1), (1, 2, 1)))


def test_equal_layers_share_their_kernels(target):
    def list_kernels(layers):
        module, rng = Module(), np.random.default_rng(0)
        x = np.zeros((2, 64), DTYPES["bf16"])
        value, rows = module.argument(x), tensor_type(x)
        zeros = module.constant(x)
        for _ in range(layers):
            w = rng.standard_normal((64, 64), np.float32)
            w, stored = module.operand(w, "mxfp4", constant=True)
            y = module.op(
                f"fpq.matmul ins({value}, {w} : {rows}, {stored})"
                f" outs({zeros} : {rows}) -> {rows}"
            )
            value = module.op(
                f"linalg.softmax dimension(1) ins({y} : {rows})"
                f" outs({zeros} : {rows}) -> {rows}"
            )
        module.result(value, rows)
        flag = "cpu" if target == "cpu" else f"nvvm=chip={target}"
        text = optimize(str(module), f"--fpq-lower-to-{flag}")
        return re.findall(r"llvm\.func .*@fpq_(matmul|linalg|chain)", text)

    # A chain of ops has a kernel for each way in which its buffers are reused.
    few = list_kernels(24)
    assert {*few} == {"matmul", "linalg" if target == "cpu" else "chain"}
    assert sorted(list_kernels(48)) == sorted(few)
