"""fpq.matmul on each target, against exact arithmetic on the oracle's operands."""

import numpy as np
import pytest

import oracle
from harness import (
    Module,
    assert_product,
    assert_same_bits,
    quantized_type,
    relative_rms,
    run,
)
from products import Products
from targets import CPU_TARGETS, TARGETS

F32 = np.float32
# One for each kind of dot engine.
PAIRINGS = [("mxfp4", "int8"), ("nvfp4", "bf16"), ("nf4", None)]


@pytest.mark.parametrize("weights", [None, *oracle.SCHEMES])
def test_every_scheme(weights, tmp_path):
    products = Products(weights, "int8", list(str(weights).encode()))
    primes = [1, 2, 3, 5, 13, 37, 67, 131, 263]
    for constant in (True, False):
        products.add_random(*products.rng.choice(primes, 3), constant=constant)
    products.check("host", tmp_path)


@pytest.mark.parametrize(("weights", "activations"), PAIRINGS)
@pytest.mark.parametrize("target", CPU_TARGETS)
def test_every_target_and_schedule(target, weights, activations, tmp_path):
    products = Products(weights, activations)
    for m in (*range(1, 15), 277):
        products.add_random(m, 67 if m < 15 else 3, 75)
    products.add_random(7, 33, 1100)
    for empty in ((0, 3, 32), (3, 0, 32), (3, 3, 0), (9, 3, 0)):
        products.add_random(*empty)
    results = products.check(target, tmp_path)
    a, w, c = products.operands[15]
    assert relative_rms(results[15], c + a.astype(float) @ w.T) < 1e-5


@pytest.mark.parametrize("activations", oracle.SCHEMES)
def test_every_scheme_of_activations(activations, tmp_path):
    products = Products("mxfp4", activations)
    products.add_random(20, 35, 150, dynamic=False)
    products.check("host", tmp_path)


@pytest.mark.parametrize("target", ["reference", "host"])
@pytest.mark.parametrize("dtype", ["f32", "bf16", "f16"])
def test_leading_dimensions_and_types(dtype, target, tmp_path):
    products = Products("mxfp4", None if dtype == "bf16" else "int8")
    for batched in (False, True):
        for m, dynamic in ((3, False), (7, True)):
            products.add_random(
                m, 35, 70, (2, 3), batched, dtype, dynamic=dynamic, constant=not dynamic
            )
    products.check(target, tmp_path)


def test_empty_products_in_the_reference(tmp_path):
    products = Products("mxfp4", "int8")
    for sizes in ((0, 3, 32), (3, 0, 32), (3, 3, 0)):
        products.add_random(*sizes)
    products.check("reference", tmp_path)


@pytest.mark.parametrize("m", [1, 4, 5, 6, 16])
def test_static_sizes(m, tmp_path):
    products = Products("nvfp4", "int8")
    products.add_random(m, 64, 96, dynamic=False)
    products.add_random(m, 1, 1, dynamic=False, constant=False)
    products.check("host", tmp_path)


@pytest.mark.parametrize("activations", [None, "int8", "bf16", "mxfp8_e5m2"])
@pytest.mark.parametrize("target", ["host", "avx2", "bf16", "i8mm", "sm_89", "sm_120a"])
def test_extreme_scales(target, activations, tmp_path):
    """The products are ordinary, though a product of scales or sums is not."""
    products = Products("mxfp4", activations)
    for m in (2, 8):
        for a_exponent, w_exponent in (
            (125, -126),
            (-120, 124),
            (-130, 124),
            (-56, -56),
            (59, 59),
        ):
            a, w = (products.rng.uniform(1, 2, (rows, 64)) for rows in (m, 20))
            products.add(
                (a * 2.0**a_exponent).astype(F32),
                (w * 2.0**w_exponent).astype(F32),
                np.zeros((m, 20), F32),
            )
    products.check(target, tmp_path)


@pytest.mark.parametrize("weights", ["mxfp4", "int4", "int8"])
@pytest.mark.parametrize("target", [*CPU_TARGETS, "sm_89"])
def test_largest_codes_do_not_saturate(target, weights, tmp_path):
    scheme, int8 = oracle.SCHEMES[weights], oracle.SCHEMES["int8"]
    codes = np.arange(2**scheme.element.bits)
    w_parts = oracle.quantize(np.ones((len(codes), 64)), scheme)
    w_parts[0] = oracle.write_rows(np.tile(codes[:, None], 64), scheme)
    a_parts = [np.tile(np.array([[127], [128]], "u1"), 64), np.ones((2, 2), F32)]
    a = oracle.dequantize(a_parts, int8, (2, 64))
    w = oracle.dequantize(w_parts, scheme, (len(codes), 64))

    module, c = Module(), np.zeros((2, len(codes)), F32)
    lhs, rhs = quantized_type(a, int8), quantized_type(w, scheme)
    operands = (
        (module.parameter(lhs, a_parts), lhs),
        (module.parameter(rhs, w_parts), rhs),
    )
    module.matmul(*operands, c)
    assert_product(*TARGETS[target].run(module, tmp_path), a, w, c)


@pytest.mark.parametrize("activations", [None, "int8", "bf16"])
@pytest.mark.parametrize("weights", ["mxfp4", "nvfp4", "nf4_dq", "mxfp8_e4m3", "uint4"])
@pytest.mark.parametrize("target", ["cpu", "sm_89"])
def test_nan_reaches_only_its_outputs(target, weights, activations, tmp_path):
    products = Products(weights, activations)
    a, w = (products.rng.standard_normal((n, 100)).astype(F32) for n in (9, 40))
    a[2, 99], a[7, 0], w[5, 50], w[39, 99] = np.nan, np.inf, np.nan, -np.inf
    for rows in (3, 9):
        products.add(a[:rows], w, np.zeros((rows, 40), F32))
    for actual in products.module.run(tmp_path, f"--target={target}"):
        spoiled = np.zeros((9, 40), bool)
        spoiled[[2, 7]] = spoiled[:, [5, 39]] = True
        np.testing.assert_array_equal(~np.isfinite(actual), spoiled[: len(actual)])


@pytest.mark.parametrize("weights", ["mxfp4", "nf4", "mxfp8_e4m3", "mxfp6_e2m3"])
@pytest.mark.parametrize("target", ["host", "sm_89", "sm_100a"])
def test_padding_never_affects_a_product(target, weights, tmp_path):
    scheme, rng = oracle.SCHEMES[weights], np.random.default_rng(0)
    a, w = (rng.standard_normal((n, 37)).astype(F32) for n in (5, 9))
    parts = oracle.quantize(w, scheme)
    parts[0] |= ~oracle.write_rows(np.full(w.shape, 255), scheme)

    module, c = Module(), np.zeros((5, 9), F32)
    rhs = quantized_type(w, scheme)
    activations = None if target == "host" else oracle.SCHEMES["mxfp4"]
    for supply in (module.constant, module.argument):
        weight = module.assemble(parts, w, scheme, supply)
        module.matmul(module.operand(a, activations), (weight, rhs), c)
    a, w = oracle.round_trip(a, activations), oracle.round_trip(w, scheme)
    target = TARGETS[target]
    for actual in target.run(module, tmp_path):
        assert_product(actual, a, w, c, target.slack(scheme, activations, "f32", 5, 37))


def test_results_do_not_depend_on_threads_or_schedule(tmp_path):
    products = Products("mxfp4", "int8")
    a, w = (products.rng.standard_normal((n, 700)).astype(F32) for n in (300, 200))
    for rows in (2, 300):
        products.add(a[:rows], w, np.zeros((rows, 200), F32))
    module = products.module
    runs = [
        run(tmp_path, str(module), module.inputs, 2, f"--threads={threads}")
        for threads in (1, 2, 7)
    ]
    for streamed, staged in runs:
        assert_same_bits(streamed, runs[0][1][:2])
        assert_same_bits(staged, runs[0][1])
