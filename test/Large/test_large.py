"""A tensor of more than 2^32 elements."""

import ml_dtypes
import numpy as np

import fpq
import oracle
from harness import assert_product, assert_same_bits

N, K = 2**16 + 3, 2**16


def test_quantize_gather_and_multiply():
    """Its zeros take no memory. Rows on both sides of 2^31 and 2^32 hold values."""
    rng, rows = np.random.default_rng(0), np.array([0, 2**15, 2**16 - 1, 2**16, N - 1])
    w = np.zeros((N, K), np.uint16).view(ml_dtypes.bfloat16)
    w[rows] = rng.standard_normal((len(rows), K))
    q, expected = (
        fpq.quantize(w, "nvfp4"),
        oracle.round_trip(w[rows], oracle.NAMED["nvfp4"]),
    )

    stored, result = f"!fpq.tensor<{N}x{K}xf32, nvfp4>", f"tensor<5x{K}xf32>"
    gather = fpq.compile(f"""func.func @main(%q: {stored}, %i: tensor<5xi64>)
        -> {result} {{
      %y = fpq.gather %q[%i] : {stored}, tensor<5xi64> -> {result}
      return %y : {result} }}""")
    assert_same_bits(gather(q, rows), expected)

    x = rng.standard_normal((2, K), np.float32)
    y = fpq.matmul(x, q)
    assert_product(y[:, rows], x, expected, np.zeros((2, 5), np.float32))
    assert np.count_nonzero(y) == 10


def test_quantize_at_run_time():
    floats, stored = "tensor<?x?xbf16>", "!fpq.tensor<?x?xbf16, mxfp4>"
    encode = fpq.compile(f"""func.func @main(%x: {floats}) -> {stored} {{
      %q = fpq.quantize %x : {floats} -> {stored}
      return %q : {stored} }}""")
    w = np.zeros((N, K), np.uint16).view(ml_dtypes.bfloat16)
    w[-2:] = np.random.default_rng(1).standard_normal((2, K))
    expected = oracle.quantize(w[-3:], oracle.NAMED["mxfp4"])
    for actual, part in zip(encode(w).parts, expected, strict=True):
        assert_same_bits(actual[-3:], part)
