"""The CPU's search for scales, against the linalg lowering's, which tries them all."""

import numpy as np
import pytest

import oracle
from harness import Module, assert_same_bits, awkward_values, optimize


@pytest.mark.parametrize(
    ("name", "rule", "scale"),
    [
        *(("nvfp4", "mse", scale) for scale in (None, 1.0, 2.0**-120, -3.0)),
        ("nvfp4", "four_over_six", None),
        *((name, "mse", None) for name in ("mxfp4", "int4", "nf4")),
    ],
)
def test_a_pruned_search_finds_the_scales_of_a_full_one(name, rule, scale, tmp_path):
    scheme, rng = oracle.NAMED[name], np.random.default_rng(0)
    plain = rng.standard_normal((200, 150)) * 2.0 ** rng.integers(-14, 12, (200, 1))
    flat = np.repeat(rng.random((50, 1)) * 9, 150, 1)
    module = Module()
    for x in (awkward_values(rng, (60, 150)), np.vstack([plain, flat]).astype("f4")):
        given = module.constant(np.array(scale or 1, np.float32))
        clause = f"scale({given} : tensor<f32>)" if scale else ""
        text = f'{clause} {{scale_rule = "{rule}"}}'
        q = module.quantize(module.argument(x), x, scheme, attributes=text)
        kind = f"tensor<{len(x)}x150xf32>"
        module.result(module.dequantize(q, x, scheme), kind)
    assert "@fpq_chunks" in optimize(str(module), "--fpq-lower-to-cpu")
    expected = module.run(tmp_path, "--target=reference")
    for actual, wanted in zip(module.run(tmp_path), expected, strict=True):
        assert_same_bits(actual, wanted)
