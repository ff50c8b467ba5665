"""The pruned searches for scales, against searches that try them all."""

import numpy as np
import pytest

import fpq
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


@pytest.mark.parametrize(
    "scheme",
    [
        *map(oracle.SCHEMES.get, ("nvfp4", "nvfp4_2d", "divided", "fnuz_by_24")),
        oracle.Scheme(oracle.Integer(3), (8,), "f8E4M3FN"),
    ],
    ids=str,
)
def test_the_host_finds_the_best_of_all_narrow_scales(scheme):
    """Values on a grid make ties, and outliers make small scales win."""
    rng = np.random.default_rng(0)
    rows = [
        rng.standard_t(2, (64, 70)) * 2.0 ** rng.integers(-18, 4, (64, 1)),
        rng.integers(-6, 7, (32, 70)) * 2.0 ** rng.integers(-9, 4, (32, 1)),
        np.repeat(rng.random((16, 1)), 70, 1),
    ]
    for x in (np.vstack(rows).astype("f4"), awkward_values(rng, (32, 70))):
        for given in (None, *[np.float32(1)] * bool(scheme.outer)):
            q = fpq.quantize(x, str(scheme), scale_rule="mse", scale=given)
            assert_same_bits(q.parts[1], oracle.quantize(x, scheme, "mse", given)[1])
