"""The host codec, the linalg lowering and CPU code against the oracle, bit for bit."""

import ml_dtypes
import numpy as np
import pytest

import oracle
from harness import (
    DTYPES,
    PATHS,
    Module,
    assert_same_bits,
    awkward_values,
    quantized_type,
    run_on,
    tensor_type,
)

NARROW_FLOATS = [name for name in oracle.FLOATS if name != "f32"]


def check_quantize(cases, path, folder):
    """Each case is an array, a scheme, and whether it is dynamic."""
    module, expected = Module(), []
    for x, scheme, dynamic in cases:
        dynamic = dynamic and path != "folder"
        value = module.constant(x) if path == "folder" else module.argument(x, dynamic)
        parts = oracle.quantize(x, scheme)
        parts += [np.array(x.shape[-1])] * dynamic
        module.result(
            module.quantize(value, x, scheme, dynamic),
            quantized_type(x, scheme, dynamic),
            len(parts),
        )
        expected += parts
    for actual, part in zip(run_on(path, module, folder), expected, strict=True):
        assert_same_bits(actual, part)


def check_dequantize(cases, path, folder):
    """Each case is the parts, a scheme and an array like the result."""
    module, expected = Module(), []
    for parts, scheme, like in cases:
        supply = module.constant if path == "folder" else module.argument
        stored = quantized_type(like, scheme)
        tensor = module.assemble(parts, like, scheme, supply)
        module.result(
            module.op(f"fpq.dequantize {tensor} : {stored} -> {tensor_type(like)}"),
            tensor_type(like),
        )
        with np.errstate(all="ignore"):
            values = oracle.dequantize(parts, scheme, like.shape).astype(like.dtype)
        expected.append(values)
    for actual, values in zip(run_on(path, module, folder), expected, strict=True):
        assert_same_bits(actual, values)


@pytest.mark.parametrize("path", PATHS)
def test_casts_of_every_16_bit_input(path, tmp_path):
    patterns = np.arange(2**16, dtype=np.uint16)
    cases = []
    for dtype in (np.float16, ml_dtypes.bfloat16):
        # ml_dtypes keeps parts of a NaN's payload, so NaNs come in once, below.
        x = patterns.view(dtype)
        x = x[~np.isnan(x.astype(np.float32))]
        x = np.concatenate([x, np.array([np.nan, -np.nan], dtype)])
        for name in NARROW_FLOATS:
            cases.append((x, oracle.Scheme(oracle.Float(name)), False))
    check_quantize(cases, path, tmp_path)


@pytest.mark.parametrize("path", PATHS)
def test_casts_beside_every_tie(path, tmp_path):
    cases = []
    for name in NARROW_FLOATS:
        element = oracle.Float(name)
        values = element.decode(np.arange(2**element.bits))
        values = np.unique(values[np.isfinite(values)]).astype(np.float64)
        ties = ((values[:-1] + values[1:]) / 2).astype(np.float32)
        x = np.stack([np.nextafter(ties, -np.inf), ties, np.nextafter(ties, np.inf)])
        cases.append((x, oracle.Scheme(element), False))
    check_quantize(cases, path, tmp_path)


@pytest.mark.parametrize("path", PATHS)
def test_decoding_every_code(path, tmp_path):
    cases = []
    for name in NARROW_FLOATS:
        scheme = oracle.Scheme(oracle.Float(name))
        codes = np.arange(2**scheme.element.bits)
        # No more than this folds at once.
        for run_of_codes in np.split(codes, range(16384, len(codes), 16384)):
            data = oracle.write_rows(run_of_codes, scheme)
            cases.append(([data], scheme, run_of_codes.astype(np.float32)))
    for name in ("mxfp4", "nvfp4"):
        scheme = oracle.SCHEMES[name]
        codes = np.tile(np.arange(scheme.block[0]) % 16, (256, 1))
        parts = [oracle.write_rows(codes, scheme), np.arange(256, dtype="u1")[:, None]]
        parts += [np.array(0.37, np.float32)] * bool(scheme.outer)
        cases.append((parts, scheme, codes.astype(np.float32)))
    check_dequantize(cases, path, tmp_path)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("name", oracle.SCHEMES)
def test_quantize_random_shapes(name, path, tmp_path):
    rng = np.random.default_rng(list(name.encode()))
    scheme = oracle.SCHEMES[name]
    primes = [1, 2, 7, 31, 67, 131]
    cases = [
        (awkward_values(rng, (40, 256)), False),
        (rng.standard_normal((33, 129)).astype(np.float32), True),
        (rng.standard_normal((3, 8320)).astype(np.float32), True),
        (rng.standard_normal((3, 4201)).astype(np.float32), True),
        (awkward_values(rng, (2, *rng.choice(primes, 2)), DTYPES["bf16"]), False),
        (awkward_values(rng, rng.choice(primes, 2), np.float16), False),
        (np.zeros((3, 40), np.float32), True),
        (np.zeros((0, 5), np.float32), True),
        (np.zeros((5, 0), np.float32), True),
        (np.zeros((5, 0), np.float32), False),
    ]
    check_quantize([(x, scheme, dynamic) for x, dynamic in cases], path, tmp_path)


@pytest.mark.parametrize("path", PATHS)
def test_dequantize_random_bytes(path, tmp_path):
    """Any producer's codes decode, and whatever is in the padding is ignored."""
    rng = np.random.default_rng(2)
    cases = []
    for index, scheme in enumerate(oracle.SCHEMES.values()):
        like = np.zeros((19, 139), DTYPES[("f32", "bf16", "f32", "f16")[index % 4]])
        parts = oracle.quantize(rng.standard_normal(like.shape), scheme)
        parts[0] = rng.integers(0, 256, parts[0].shape, dtype=np.uint8)
        cases.append((parts, scheme, like))
    check_dequantize(cases, path, tmp_path)
