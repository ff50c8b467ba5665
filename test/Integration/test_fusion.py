"""What kernels take in from the ops around them changes no result."""

import numpy as np
import pytest

from fpq._builder import MULTIPLY, Builder
from fpq._types import DYNAMIC
from harness import assert_same_bits, awkward_values, optimize, run


def write_gated_layer(dynamic, depth, activations):
    """A norm's scaling, two products that gate each other, and two beside them."""
    b, rng = Builder(), np.random.default_rng(0)
    x, gains = b.argument((DYNAMIC if dynamic else 1, depth)), b.argument((depth,))
    h = b.generic("tk,k->tk", [x, gains], MULTIPLY)
    h = b.quantize(h, activations) if activations else h
    products = []
    for columns in (70, 70, 33, 5):
        w = rng.standard_normal((columns, depth), np.float32)
        w = b.tensor(f'arith.constant dense<"0x{w.tobytes().hex()}"> :', w.shape)
        products.append(
            b.matmul(h, b.quantize(w, "nvfp4" if columns == 5 else "mxfp4"))
        )
    return b.finish(b.generic("tn,tn->tn", products[:2], MULTIPLY), *products[2:])


@pytest.mark.parametrize("activations", [None, "int8", "mxfp4", "mxfp8_e4m3", "int4"])
@pytest.mark.parametrize(("rows", "depth"), [(1, 96), (300, 75)])
def test_fusions_around_matmuls_change_no_bit(rows, depth, activations, tmp_path):
    text = write_gated_layer(rows > 1, depth, activations)
    assert "@fpq_matmuls" in optimize(text, "--fpq-lower-to-cpu")
    rng = np.random.default_rng(1)
    inputs = [
        awkward_values(rng, (rows, depth)),
        rng.standard_normal(depth, np.float32),
    ]
    steps = "--fpq-set-processor", "--canonicalize", "--fpq-pack-weights"
    apart = optimize(text, *steps, "--fpq-matmul-to-kernels=fuse=false")
    apart = apart.replace("fpq.plan =", "unmerged =")
    fused, expected = (run(tmp_path, each, inputs, 3) for each in (text, apart))
    for actual, wanted in zip(fused, expected, strict=True):
        assert_same_bits(actual, wanted)
