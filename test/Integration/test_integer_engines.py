"""Weights whose values are small integers multiply exactly, as integers."""

import re

import numpy as np
import pytest

import oracle
from harness import Module, assert_product, assert_same_bits, optimize, quantized_type
from oracle import F32, Codebook, Integer, Scheme, Unsigned
from targets import CPU_TARGETS, TARGETS

INT8, INT8_ROW = oracle.NAMED["int8"], oracle.NAMED["int8_row"]
PAIRS = [
    *((Scheme(Integer(bits), (32,), "f16"), INT8) for bits in (2, 3, 5, 7)),
    *((Scheme(Unsigned(bits), (64,), "f16"), INT8) for bits in (4, 6, 8)),
    (Scheme(Unsigned(4), (32,), "f16", has_offsets=True), INT8),
    (Scheme(Codebook([-3, -1, 1, 3]), (32,), "f32"), INT8),
    (Scheme(Codebook(np.arange(-64, 64, 4)[::-1] / 8), (32,), "f32"), INT8),
    *((oracle.NAMED[name], INT8) for name in ("mxfp6_e2m3", "q6_k", "iq4_nl")),
    # These sum whole blocks of 128.
    (Scheme(Unsigned(4), (128,), "f16"), INT8_ROW),
    (Scheme(oracle.E2M1, (128,), "f32"), INT8_ROW),
]
# The others have no products of integers.
INTEGER_TARGETS = [name for name in CPU_TARGETS if name not in ("portable", "neon")]


def multiply(module, products, a_parts, activations, w_parts, weights, k):
    a, w = (
        oracle.dequantize(parts, scheme, (len(parts[0]), k))
        for parts, scheme in ((a_parts, activations), (w_parts, weights))
    )
    lhs, c = quantized_type(a, activations), np.zeros((len(a), len(w)), F32)
    rhs = module.assemble(w_parts, w, weights, module.constant)
    module.matmul(
        (module.parameter(lhs, a_parts), lhs), (rhs, quantized_type(w, weights)), c
    )
    products.append((a, w, c))


@pytest.mark.parametrize("target", INTEGER_TARGETS)
def test_every_code_by_the_extreme_activations(target, tmp_path):
    """A row of weights repeats one code, or is random. Any byte is a zero point."""
    module, products, rng, k = Module(), [], np.random.default_rng(0), 256
    for index, (weights, activations) in enumerate(PAIRS):
        count = 2**weights.element.bits
        codes = rng.integers(0, count, (count + 9, k))
        codes[:count] = np.arange(count)[:, None]
        w_parts = oracle.quantize(rng.standard_normal(codes.shape), weights)
        w_parts[0] = oracle.write_rows(codes, weights)
        if "zero_point" in str(weights):
            w_parts[2] = rng.integers(0, 256, w_parts[2].shape, np.uint8)
        # The two schedules take turns.
        rows = 3 if (index + INTEGER_TARGETS.index(target)) % 2 else 12
        a_parts = oracle.quantize(rng.standard_normal((rows, k)), activations)
        a_parts[0][:2] = [[127], [128]]
        multiply(module, products, a_parts, activations, w_parts, weights, k)

    flags = f"--fpq-set-processor={TARGETS[target].options}", "--fpq-plan"
    engines = re.findall(r'engine = "(\w+)"', optimize(str(module), *flags))
    assert len(engines) == len(PAIRS) and set(engines) <= {"int8", "int16"}
    for actual, operands in zip(
        TARGETS[target].run(module, tmp_path), products, strict=True
    ):
        assert_product(actual, *operands)


def test_offsets_that_cancel_leave_no_error(tmp_path):
    """Each weight is 7 * 45 * d - 63 * 5 * d, whose terms f32 rounds when summed."""
    module, products, scheme, k = Module(), [], oracle.NAMED["q4_k"], 256
    stream, d = oracle.get_scale_stream(scheme), np.full((1, 1), 409 / 512, "f2")
    w_parts = [
        oracle.write_rows(np.full((1, k), 7), scheme),
        *(oracle.write_rows(np.full((1, 8), each), stream) for each in (45, 63)),
        *(d, -5 * d),
    ]
    a = np.random.default_rng(0).uniform(1, 2, (6, k))
    multiply(module, products, oracle.quantize(a, INT8), INT8, w_parts, scheme, k)
    assert not products[0][1].any()
    assert_same_bits(module.run(tmp_path)[0], products[0][2])


@pytest.mark.parametrize("target", ["host", "vnni", "avx-vnni", "dotprod", "i8mm"])
def test_every_power_of_two_scales_the_extreme_sums_exactly(target, tmp_path):
    """Each scale fills a panel, since a panel that overflows is redone in f64."""
    module, scheme, k = Module(), Scheme(Integer(8, 2**-6), (128,), oracle.E8M0), 128
    codes = np.tile(np.array([[128], [127], [1], [0]], "u1"), (254 * 8, k))
    w_parts = [codes, np.arange(254, dtype="u1").repeat(32)[:, None]]
    products = []
    for rows in (2, 14):
        a_parts = [
            np.tile(np.array([[128], [127]], "u1"), (rows // 2, k)),
            np.full((rows, 1), 2.0**-15, F32),
        ]
        multiply(module, products, a_parts, INT8_ROW, w_parts, scheme, k)
    a, w, _ = (x.astype(np.float64) for x in products[-1])
    for actual in TARGETS[target].run(module, tmp_path):
        assert_same_bits(actual, (a @ w.T).astype(F32)[: len(actual)])


@pytest.mark.parametrize("activations", [INT8, INT8_ROW], ids=str)
@pytest.mark.parametrize("target", ["host", "vnni"])
def test_blocks_that_share_a_scale_of_activations(target, activations, tmp_path):
    """Every count of rows gives the same bits. K ends within a pair of blocks."""
    module, products, rng, k = Module(), [], np.random.default_rng(0), 1040
    nvfp4 = oracle.NAMED["nvfp4"]
    w_parts = oracle.quantize(rng.standard_normal((40, k)), nvfp4)
    a = rng.standard_normal((13, k)) * rng.lognormal(0, 2, k)
    for rows in (13, 6, 5, 1):
        a_parts = oracle.quantize(a[:rows], activations)
        multiply(module, products, a_parts, activations, w_parts, nvfp4, k)
    whole, *others = TARGETS[target].run(module, tmp_path)
    assert_product(whole, *products[0])
    for actual in others:
        assert_same_bits(actual, whole[: len(actual)])
