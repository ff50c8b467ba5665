"""Scale rules, given scales and stochastic rounding, and the errors they give."""

import numpy as np
import pytest

import oracle
from harness import (
    PATHS,
    Module,
    assert_same_bits,
    awkward_values,
    quantized_type,
    relative_rms,
    run_on,
    tensor_type,
)

F32 = np.float32


def add_quantize(module, path, x, scheme, attributes="", scale=None, offset=None):
    supply = module.constant if path == "folder" else module.argument
    operands = supply(x)
    if scale is not None:
        operands += f" scale({supply(scale)} : {tensor_type(scale)})"
    if offset is not None and path == "folder":
        operands += f" offset({module.op(f'arith.constant {offset} : i64')})"
    elif offset is not None:
        operands += f" offset({module.parameter('i64', [np.array(offset)])})"
    return module.quantize(operands, x, scheme, attributes=attributes)


def check(cases, path, folder):
    """Each case is an array, a scheme's name, and the oracle's keywords."""
    module, expected = Module(), []
    for x, name, how in cases:
        scheme, attributes = oracle.SCHEMES[name], []
        if "rule" in how:
            attributes.append(f'scale_rule = "{how["rule"]}"')
        if "seed" in how:
            attributes.append(f'rounding = "stochastic", seed = {how["seed"]}')
        attributes = f"{{{', '.join(attributes)}}}"
        value = add_quantize(
            module, path, x, scheme, attributes, how.get("given"), how.get("offset")
        )
        parts = oracle.quantize(x, scheme, **how)
        module.result(value, quantized_type(x, scheme), len(parts))
        expected += parts
    for actual, part in zip(run_on(path, module, folder), expected, strict=True):
        assert_same_bits(actual, part)


@pytest.mark.parametrize("path", PATHS)
def test_exponent_rules(path, tmp_path):
    x = awkward_values(np.random.default_rng(1), (200, 64))
    cases = [
        (x, name, {"rule": rule})
        for name in ("mxfp4", "mxfp6_e3m2", "mxfp8_e4m3", "mxint8")
        for rule in ("floor", "ceil", "rceil", "even")
    ]
    check(cases, path, tmp_path)


@pytest.mark.parametrize("path", PATHS)
def test_searching_rules(path, tmp_path):
    rng = np.random.default_rng(2)
    searches = (
        dict.fromkeys(
            [
                "mxfp4",
                "mxint8",
                "nvfp4",
                "nvfp4_2d",
                "nf4",
                "nf4_dq",
                "int4",
                "fp8_row",
            ],
            "mse",
        ).items()
        | dict.fromkeys(["nvfp4", "nvfp4_2d", "divided"], "four_over_six").items()
    )
    cases = [
        (x, name, {"rule": rule})
        for x in (awkward_values(rng, (40, 75)), rng.standard_normal((40, 75), F32))
        for name, rule in sorted(searches)
    ]
    check(cases, path, tmp_path)


@pytest.mark.parametrize("path", PATHS)
def test_given_scales(path, tmp_path):
    rng = np.random.default_rng(3)
    x, spoiled = 4 * rng.standard_normal((2, 3, 5, 70), F32)
    spoiled[1, 2, 3] = np.inf
    given = {
        "nvfp4": np.array(0.001, F32),
        "experts": np.array([0.5, 0.01, 3], F32),
        "fp8_tensor": np.array(0.01, F32),
        "fp8_row": rng.random((3, 5, 1), F32),
        "mxfp4": rng.integers(125, 129, (3, 5, 3), np.uint8),
        "uint4": np.array(0.75, np.float16),
    }
    cases = [(v, name, {"given": s}) for name, s in given.items() for v in (x, spoiled)]
    check(
        [*cases, (x, "nvfp4", {"given": given["nvfp4"], "rule": "mse"})], path, tmp_path
    )


STOCHASTIC = [
    "mxfp4",
    "nvfp4_2d",
    "mxfp8_e5m2",
    "nf4",
    "int4",
    "uint4",
    "e4m3",
    "bf16",
    "f16",
]


@pytest.mark.parametrize("path", PATHS)
def test_stochastic_rounding(path, tmp_path):
    x = awkward_values(np.random.default_rng(4), (3, 11, 75))
    cases = [(x, name, {"seed": seed}) for seed, name in enumerate(STOCHASTIC)]
    cases += [(x, name, {"seed": -5, "offset": 2**40}) for name in STOCHASTIC[:2]]
    check(cases, path, tmp_path)


def test_stochastic_rounding_is_unbiased_on_any_number_of_threads(tmp_path):
    # Only a block's largest value can clip, so that is not looked at.
    row = np.random.default_rng(5).uniform(-1.4, 1.4, 64).astype(F32)
    row[::16], row[1::16] = 1.5, 1e-3
    x, module = np.tile(row, (20000, 1)), Module()
    for scheme in (oracle.SCHEMES[name] for name in STOCHASTIC if name != "uint4"):
        value = add_quantize(module, "cpu", x, scheme, '{rounding = "stochastic"}')
        module.result(module.dequantize(value, x, scheme), tensor_type(x))
    alone, shared = (module.run(tmp_path, f"--threads={n}") for n in (1, 5))
    for first, second in zip(alone, shared, strict=True):
        assert_same_bits(first, second)
        draws = first.astype(float)
        error = 5 * np.ptp(draws, axis=0) / 2 / np.sqrt(len(x))
        assert np.ptp(draws, axis=0).max() > 0
        assert (abs(draws.mean(0) - row) <= error + 1e-6)[row != 1.5].all()


def test_known_rounding_errors(tmp_path):
    x, module = np.array([0.3952], F32), Module()
    for name in ("f16", "bf16", "e4m3", "e5m2", "e2m1"):
        value = add_quantize(module, "cpu", x, name)
        module.result(module.dequantize(value, x, name), tensor_type(x))
    *values, e2m1 = (float(y[0]) for y in module.run(tmp_path))
    errors = [
        round(abs(y - 0.3952), n) for y, n in zip(values, (6, 6, 5, 4), strict=True)
    ]
    assert (errors, e2m1) == ([0.000064, 0.000669, 0.01105, 0.0202], 0.5)


def test_signal_to_noise_on_gaussian_data(tmp_path):
    x, module = np.random.default_rng(6).standard_normal((512, 1024), F32), Module()
    searched = '{scale_rule = "mse"}'
    cases = [
        ("mxfp4", ""),
        ("nvfp4", ""),
        ("nf4", ""),
        ("mxfp4", searched),
        ("nvfp4", searched),
    ]
    for name, attributes in cases:
        value = add_quantize(module, "cpu", x, name, attributes)
        module.result(module.dequantize(value, x, name), tensor_type(x))
    decibels = [-20 * np.log10(relative_rms(y, x)) for y in module.run(tmp_path)]
    assert np.round(decibels[:3], 1).tolist() == [18.8, 20.4, 20.7]
    assert decibels[3] >= 19.0 and decibels[4] >= 21.7


@pytest.mark.parametrize("size", [8, 64, 1024])
def test_af4_values_are_the_medians_of_their_cells(size, tmp_path):
    codes = (np.arange(size) % 16).reshape(1, -1).repeat(2, 0)
    codes[1] = (codes[1] + 8) % 16
    scheme = oracle.Scheme(oracle.Codebook(range(16), "!fpq.af4"), (size,), "f32")
    module, like = Module(), codes.astype(F32)
    parts = [oracle.write_rows(codes, scheme), np.ones((2, 1), F32)]
    value = module.parameter(quantized_type(like, scheme), parts)
    module.result(module.dequantize(value, like, scheme), tensor_type(like))
    book = np.unique(module.run(tmp_path)[0])

    x = np.random.default_rng(7).standard_normal((2**22 // size, size), F32)
    x = (x / abs(x).max(1, keepdims=True)).ravel()
    edges = (book[:-1] + book[1:]) / 2
    edges[7 - 1 : 7 + 1] = 0
    assert book[[0, 7, 15]].tolist() == [-1, 0, 1]
    for code in (*range(1, 7), *range(8, 15)):
        cell = x[(edges[code - 1] < x) & (x < edges[code])]
        assert abs(np.mean(cell < book[code]) - 0.5) < 2.5 / np.sqrt(len(cell))
