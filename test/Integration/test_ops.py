"""Hadamard, grouped matmul, gather, slice, reshape and the fused epilogue."""

import numpy as np
import pytest

import oracle
from harness import (
    DTYPES,
    PATHS,
    Module,
    assert_product,
    assert_same_bits,
    optimize,
    quantized_type,
    relative_rms,
    run_on,
    tensor_type,
)
from targets import TARGETS

F32 = np.float32
MXFP4 = oracle.SCHEMES["mxfp4"]


def add_index(module, number):
    return module.parameter("index", [np.array(number)])


def add_hadamard(module, value, x, size, signs, dynamic=False):
    listed = "" if signs is None else f"signs {signs.tolist()}"
    return module.op(
        f"fpq.hadamard {value} size {size} {listed} : {tensor_type(x, dynamic)}"
    )


@pytest.mark.parametrize("path", PATHS)
def test_hadamard(path, tmp_path):
    rng, module, expected = np.random.default_rng(0), Module(), []
    cases = [
        (1, 3, "f32"),
        (2, 70, "f16"),
        (16, 48, "bf16"),
        (128, 4224, "f32"),
        (8192, 8192, "f32"),
    ]
    for index, (size, length, dtype) in enumerate(cases):
        x = rng.standard_normal((3, length)).astype(DTYPES[dtype])
        signs = rng.choice([-1, 1], size) if index != 2 else None
        dynamic = path != "folder" and index % 2 == 1
        value = module.constant(x) if path == "folder" else module.argument(x, dynamic)
        module.result(
            add_hadamard(module, value, x, size, signs, dynamic),
            tensor_type(x, dynamic),
        )
        expected.append(oracle.hadamard(x, size, signs))
    for actual, rotated in zip(run_on(path, module, tmp_path), expected, strict=True):
        assert_same_bits(actual, rotated)


@pytest.mark.parametrize("path", PATHS)
def test_a_rotated_nan_has_one_code(path, tmp_path):
    module, x = Module(), np.ones((2, 64), F32)
    x[0, 61], x[1, :2] = -np.nan, np.inf
    value = module.constant(x) if path == "folder" else module.argument(x)
    rotated = add_hadamard(module, value, x, 64, None)
    module.result(module.quantize(rotated, x, "e4m3"), quantized_type(x, "e4m3"))
    (codes,) = run_on(path, module, tmp_path)
    assert codes.tolist() == [[0x7F] * 64, [0x7E, 0x7F] * 32]


def test_the_oracle_rotates_by_sylvesters_matrix():
    x = np.random.default_rng(1).standard_normal((5, 16), F32)
    signs = np.tile([1, -1, -1, -1], 4)
    matrix = np.array(
        [[(-1) ** (i & j).bit_count() for j in range(16)] for i in range(16)]
    )
    assert relative_rms(oracle.hadamard(x, 16, signs), x * signs @ matrix / 4) < 1e-6


@pytest.mark.parametrize("target", ["host", "avx2", "neon", "sm_89", "sm_100a"])
def test_hadamard_into_quantize(target, tmp_path):
    rng, module, expected = np.random.default_rng(2), Module(), []
    for name, size, dtype in [
        ("mxfp4", 32, "f32"),
        ("nvfp4", 16, "bf16"),
        ("nf4", 8, "f32"),
        ("fp8_row", 32, "f32"),
    ]:
        x = rng.standard_normal((70, 288)).astype(DTYPES[dtype])
        scheme = oracle.SCHEMES[name]
        signs = rng.choice([-1, 1], size)
        rotated = add_hadamard(module, module.argument(x), x, size, signs)
        parts = oracle.quantize(oracle.hadamard(x, size, signs), scheme)
        module.result(
            module.quantize(rotated, x, scheme), quantized_type(x, scheme), len(parts)
        )
        expected += parts
    for actual, part in zip(
        TARGETS[target].run(module, tmp_path), expected, strict=True
    ):
        assert_same_bits(actual, part)


def add_grouped(module, a, w, sizes, c, weights, activations=None, constant=True):
    lhs, lhs_type = module.operand(a, activations, dynamic=True)
    rhs, rhs_type = module.operand(w, weights, constant=constant)
    result = tensor_type(c, True)
    product = module.op(
        f"fpq.grouped_matmul ins({lhs}, {rhs}, {module.argument(sizes, True)}"
        f" : {lhs_type}, {rhs_type}, {tensor_type(sizes, True)})"
        f" outs({module.argument(c, True)} : {result}) -> {result}"
    )
    module.result(product, result)


@pytest.mark.parametrize(
    ("weights", "activations", "target"),
    [
        ("mxfp4", "int8", "host"),
        ("experts", "bf16", "host"),
        ("uint4", None, "host"),
        (None, None, "host"),
        ("experts", "int8", "reference"),
        (None, None, "reference"),
        ("mxfp4", "int8", "i8mm"),
        ("uint4", None, "sm_89"),
        ("experts", "bf16", "sm_89"),
        ("mxfp4", "bf16", "sm_90a"),
        ("fp8_block", "fp8_group", "sm_90a"),
        ("experts", "nvfp4", "sm_100a"),
        ("mxfp4", "mxfp8_e4m3", "sm_100a"),
        ("mxfp4", "mxfp6_e3m2", "sm_120a"),
    ],
)
def test_grouped_matmul(weights, activations, target, tmp_path):
    rng, module, cases = np.random.default_rng(3), Module(), []
    schemes = oracle.SCHEMES.get(weights), oracle.SCHEMES.get(activations)
    for index, sizes in enumerate(
        [[0, 1, 0, 9, 4], [600, 0, 2, 0, 0], [0, 0, 0, 0, 0]]
    ):
        shapes = (sum(sizes), 75), (5, 37, 75), (sum(sizes), 37)
        a, w, c = (rng.standard_normal(shape, F32) for shape in shapes)
        w *= np.array([1, 9, 0, 0.1, 3], F32)[:, None, None]
        # An expert that is not in use may hold anything.
        w[np.equal(sizes, 0)] = np.nan
        sizes = np.array(sizes, np.int32 if index else np.int64)
        add_grouped(module, a, w, sizes, c, *schemes, constant=index != 1)
        cases.append(
            (
                oracle.round_trip(a, schemes[1]),
                oracle.round_trip(w, schemes[0]),
                sizes,
                c,
            )
        )
    slack = TARGETS[target].slack(*schemes, "f32", 600, 75)
    for actual, (a, w, sizes, c) in zip(
        TARGETS[target].run(module, tmp_path), cases, strict=True
    ):
        assert actual.shape == c.shape
        for expert, rows in enumerate(
            np.split(np.arange(len(a)), np.cumsum(sizes)[:-1])
        ):
            assert_product(actual[rows], a[rows], w[expert], c[rows], slack)


@pytest.mark.parametrize("target", ["cpu", "reference", "sm_89"])
@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ([5, -1], "sum to more than the number of rows"),
        ([-1, 5], "a group size is negative"),
        ([1, 2**63 - 1], "sum to more than the number of rows"),
        ([1, 2], "sum to less than the number of rows"),
        ([1, 2, 1], "disagree on number of groups"),
    ],
)
def test_group_sizes_out_of_range(sizes, message, target, tmp_path):
    module, x = Module(), np.ones((4, 4), F32)
    add_grouped(module, x, np.ones((2, 4, 4), F32), np.array(sizes), x, MXFP4, "bf16")
    assert message in module.refusal(tmp_path, f"--target={target}")


def add_gather(module, table, indices, like):
    result = tensor_type(like)
    types = f"{table[1]}, {tensor_type(indices)} -> {result}"
    module.result(
        module.op(f"fpq.gather {table[0]}[{module.argument(indices)}] : {types}"),
        result,
    )


@pytest.mark.parametrize("target", ["cpu", "reference", "sm_89", "sm_100a"])
def test_gather(target, tmp_path):
    rng, module, expected = np.random.default_rng(4), Module(), []
    for index, name in enumerate(
        ["mxfp4", "mxfp6_e2m3", "nvfp4_2d", "nf4_dq", "uint4", "experts"]
    ):
        scheme = oracle.SCHEMES[name]
        shape = (37, 3, 70) if name == "experts" else (37, 70)
        w = rng.standard_normal(shape, F32)
        table = module.operand(w, scheme, constant=True)
        indices = rng.integers(
            0, 37, [(2, 5), (), (0,)][index % 3], np.int32 if index else np.int64
        )
        rows = oracle.round_trip(w, scheme)[indices].astype(
            DTYPES["bf16" if index == 1 else "f32"]
        )
        add_gather(module, table, np.asarray(indices), rows)
        expected.append(rows)
        # As a matmul's weight too, the table is read where it is packed.
        x = np.eye(70, dtype=F32)[:2].reshape(-1, 70) * np.ones(
            (*shape[:-2], 1, 1), F32
        )
        module.matmul(
            module.operand(x, "bf16" if index % 2 else "mxfp4"),
            table,
            np.zeros((*x.shape[:-1], shape[-2]), F32),
        )
    for actual, rows in zip(
        module.run(tmp_path, f"--target={target}")[::2], expected, strict=True
    ):
        assert_same_bits(actual, rows)


@pytest.mark.parametrize("row", [-1, 4, 2**40])
@pytest.mark.parametrize("target", ["cpu", "sm_89"])
def test_gather_out_of_range(target, row, tmp_path):
    module, w = Module(), np.ones((4, 32), F32)
    add_gather(
        module, module.operand(w, MXFP4, constant=True), np.array([0, row]), w[:2]
    )
    refusal = module.refusal(tmp_path, f"--target={target}")
    assert "an index of fpq.gather is no row of its table" in refusal


def add_slice(module, source, offsets, like, scheme, dynamic):
    def spell(numbers):
        return ", ".join(add_index(module, n) if dynamic else str(n) for n in numbers)

    result = quantized_type(like, scheme, dynamic)
    box = f"[{spell(offsets)}] [{spell(like.shape)}]"
    return module.op(f"fpq.slice {source[0]}{box} : {source[1]} -> {result}")


def add_reshape(module, source, like, scheme, dynamic):
    sizes = (
        f"({', '.join(add_index(module, n) for n in like.shape)})" if dynamic else ""
    )
    result = quantized_type(like, scheme, dynamic)
    return module.op(f"fpq.reshape {source[0]}{sizes} : {source[1]} -> {result}")


SLICES = [
    ("mxfp4", np.s_[1:2, 3:20, 32:100]),
    ("mxfp6_e2m3", np.s_[0:3, 0:40, 32:64]),
    ("nvfp4_2d", np.s_[1:3, 16:40, 16:48]),
    ("fp8_tensor", np.s_[2:3, 5:7, 3:8]),
    ("uint4", np.s_[0:1, 9:10, 64:100]),
    ("experts", np.s_[1:3, 0:7, 16:32]),
    ("e2m1", np.s_[0:2, 0:3, 2:6]),
    ("mxfp4", np.s_[3:3, 0:40, 0:32]),
]
RESHAPES = [
    ("mxfp4", (2, 3, 64), (12, 32)),
    ("mxfp4", (2, 3, 70), (6, 70)),
    ("nf4_dq", (300, 64), (3, 50, 128)),
    ("nvfp4_2d", (6, 20, 20), (2, 3, 20, 20)),
    ("experts", (1, 5, 32), (5, 32)),
    ("experts", (5, 32), (1, 5, 32)),
    ("fp8_row", (6, 5), (2, 3, 5)),
    ("mxfp4", (0, 64), (4, 0)),
]


@pytest.mark.parametrize(
    ("path", "dynamic"),
    [
        ("folder", False),
        ("cpu", False),
        ("cpu", True),
        ("reference", True),
        ("sm_89", True),
    ],
)
def test_slice_and_reshape_keep_the_values(path, dynamic, tmp_path):
    rng, module, expected = np.random.default_rng(5), Module(), []

    def add_source(shape, scheme):
        x = rng.standard_normal(shape, F32) * rng.random((*shape[:-1], 1), F32)
        return module.operand(x, scheme, dynamic, path == "folder"), oracle.round_trip(
            x, scheme
        )

    def add_result(value, values, scheme):
        decoded = module.dequantize(value, values, scheme, dynamic)
        module.result(decoded, tensor_type(values, dynamic))
        expected.append(values)

    for name, where in SLICES:
        scheme = oracle.SCHEMES[name]
        source, values = add_source((3, 40, 100), scheme)
        offsets = [part.start for part in where]
        add_result(
            add_slice(module, source, offsets, values[where], scheme, dynamic),
            values[where],
            scheme,
        )
    for name, before, after in RESHAPES:
        scheme = oracle.SCHEMES[name]
        source, values = add_source(before, scheme)
        values = values.reshape(after)
        add_result(add_reshape(module, source, values, scheme, dynamic), values, scheme)
    if path == "folder":
        assert "fpq.slice" not in optimize(str(module), "--canonicalize")
    for actual, values in zip(
        module.run(tmp_path, "--target=" + path.replace("folder", "cpu")),
        expected,
        strict=True,
    ):
        assert_same_bits(actual, values)


@pytest.mark.parametrize(
    ("offsets", "shape", "message"),
    [
        ((0, 16), (4, 32), "fpq.slice must cut dimension 1 at multiples of 32"),
        ((0, 0), (4, 48), "fpq.slice must cut dimension 1 at multiples of 32"),
        ((3, 0), (2, 32), "a slice runs past its tensor"),
        ((-1, 0), (2, 32), "a slice runs past its tensor"),
        (None, (16, 16), "fpq.reshape would cut or join blocks"),
        (None, (4, 32), "fpq.reshape changes the number of elements"),
    ],
)
def test_dynamic_views_that_do_not_fit(offsets, shape, message, tmp_path):
    module, like = Module(), np.ones(shape, F32)
    source = module.operand(np.ones((4, 64), F32), MXFP4, dynamic=True)
    if offsets:
        value = add_slice(module, source, offsets, like, MXFP4, True)
    else:
        value = add_reshape(module, source, like, MXFP4, True)
    module.result(value, quantized_type(like, MXFP4, True), 3)
    assert message in module.refusal(tmp_path)


def test_hadamard_of_ragged_rows(tmp_path):
    module, x = Module(), np.ones((2, 24), F32)
    module.result(
        add_hadamard(module, module.argument(x, True), x, 16, None, True),
        tensor_type(x, True),
    )
    assert "rows that are whole runs of 16" in module.refusal(tmp_path)


EPILOGUE = """
linalg.generic {{iterator_types = ["parallel", "parallel", "parallel"],
    indexing_maps = [affine_map<(b, m, n) -> (b, m, n)>,
        affine_map<(b, m, n) -> (n)>, affine_map<(b, m, n) -> (b, m)>,
        affine_map<(b, m, n) -> (b, m, n)>, affine_map<(b, m, n) -> (b, m, n)>]}}
    ins({product}, {bias}, {gain}, {residual} : {types}) outs({into} : {result}) {{
^bb0(%y: f32, %bias: f32, %gain: f16, %residual: f32, %_: {dtype}):
  %biased = arith.addf %y, %bias : f32
  %active = math.tanh %biased : f32
  %wide = arith.extf %gain : f16 to f32
  %scaled = arith.mulf %active, %wide : f32
  %positive = arith.cmpf ogt, %residual, {limit} : f32
  %sum = arith.addf %scaled, %residual : f32
  %chosen = arith.select %positive, %sum, %scaled : f32
  %result = arith.truncf %chosen : f32 to {dtype}
  linalg.yield %result : {dtype}
}} -> {result}"""


@pytest.mark.parametrize(
    ("target", "dynamic"),
    [
        ("host", False),
        ("host", True),
        ("avx2", False),
        ("dotprod", False),
        ("sm_89", True),
        ("sm_100a", False),
    ],
)
def test_epilogue(target, dynamic, tmp_path):
    rng, module, expected = np.random.default_rng(6), Module(), []
    activations = MXFP4 if target.startswith("sm_") else None
    for m, dtype in ((1, "bf16"), (9, "f16")):
        shapes = (2, m, 70), (37, 70), (2, m, 37), (37,), (2, m), (2, m, 37)
        x, w, c, bias, gain, residual = (
            rng.standard_normal(s, F32) / 3 for s in shapes
        )
        gain, into = gain.astype(np.float16), c.astype(DTYPES[dtype])
        module.matmul(
            module.operand(x, activations, dynamic),
            module.operand(w, MXFP4, constant=True),
            c,
            dynamic,
        )
        arrays = {"bias": bias, "gain": gain, "residual": residual, "into": into}
        text = EPILOGUE.format(
            product=module.results.pop()[0],
            limit=module.op(
                f"tensor.extract {module.argument(np.array(0.1, F32))}[] : tensor<f32>"
            ),
            types=", ".join(tensor_type(v, dynamic) for v in (c, bias, gain, residual)),
            result=tensor_type(into, dynamic),
            dtype=dtype,
            **{name: module.argument(array, dynamic) for name, array in arrays.items()},
        )
        module.result(module.op(text), tensor_type(into, dynamic))
        x = oracle.round_trip(x, activations)
        y = np.tanh(c + x.astype(float) @ oracle.round_trip(w, MXFP4).T + bias)
        expected.append(
            y * gain[..., None] + np.where(residual > F32(0.1), residual, 0)
        )
    if not activations:
        assert "fpq_linalg" not in optimize(str(module), "--fpq-lower-to-cpu")
    bf16, f16 = TARGETS[target].run(module, tmp_path)
    np.testing.assert_allclose(bf16, expected[0], rtol=2**-8, atol=1e-6)
    np.testing.assert_allclose(f16, expected[1], rtol=2**-11, atol=1e-6)
