"""The emulator on Triton's PTX. `./run compare` runs this; CI does not.

fpq's kernels and the emulator have one author. A second compiler shows that they do
not share a misreading of fragments, swizzles, descriptors or scales.
"""

import re
from ctypes import c_int32, c_int64, c_void_p

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

import gpu
import oracle
from harness import assert_product

M, N, K = 128, 128, 768
TYPES = {
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp8e4nv": ml_dtypes.float8_e4m3fn,
    "fp8e5": ml_dtypes.float8_e5m2,
}


@triton.jit
def load_step(array, step, length: tl.constexpr, steps: tl.constexpr):
    rows = tl.arange(0, 128)[:, None]
    return tl.load(array + (rows * steps + step) * length + tl.arange(0, length))


@triton.jit
def store_tile(c, total):
    tl.store(c + tl.arange(0, 128)[:, None] * 128 + tl.arange(0, 128), total)


@triton.jit
def plain(a, w, c, length: tl.constexpr, in_registers: tl.constexpr):
    total = tl.zeros((128, 128), tl.float32)
    for step in range(768 // length):
        left = load_step(a, step, length, 768 // length)
        right = load_step(w, step, length, 768 // length)
        total = tl.dot(left + left if in_registers else left, right.T, total)
    store_tile(c, total)


@triton.jit
def mapped(a, w, c):
    total = tl.zeros((128, 128), tl.float32)
    for step in range(12):
        total = tl.dot(a.load([0, step * 64]), w.load([0, step * 64]).T, total)
    store_tile(c, total)


@triton.jit
def load_scales(scales, step, count: tl.constexpr, tiled: tl.constexpr):
    """Tiles of 128 rows by 4 scales are what lets Triton use tcgen05.cp."""
    if tiled:
        digits = scales.load([step * count // 2, 0]).reshape(1, count // 4, 32, 4, 4)
        return digits.trans(0, 3, 2, 1, 4).reshape(128, count)
    else:
        return load_step(scales, step, count, 3)


@triton.jit
def scaled(
    a,
    a_scales,
    w,
    w_scales,
    c,
    a_type: tl.constexpr,
    w_type: tl.constexpr,
    count: tl.constexpr,
    tiled: tl.constexpr,
):
    total = tl.zeros((128, 128), tl.float32)
    for step in range(3):
        total = tl.dot_scaled(
            a.load([0, step * a.block_shape[1]]),
            load_scales(a_scales, step, count, tiled),
            a_type,
            w.load([0, step * w.block_shape[1]]).T,
            load_scales(w_scales, step, count, tiled),
            w_type,
            total,
        )
    store_tile(c, total)


@pytest.fixture
def emulator(chip, tmp_path, monkeypatch):
    monkeypatch.setenv("PTX_EMULATOR_IMPLICIT_FENCES", "1")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TRITON_DISABLE_LINE_INFO", "1")
    return gpu.Emulator(chip, tmp_path, monkeypatch)


def multiply(emulator, chip, kernel, types, constants, arguments, expected, stages=3):
    """Checks that the PTX has the `expected` instructions, and returns its product."""
    types = [*types, "*fp32"]
    source = ASTSource(
        kernel,
        dict(zip(kernel.arg_names, types + ["constexpr"] * 9, strict=False)),
        dict(zip(kernel.arg_names[len(types) :], constants, strict=True)),
        {(i,): [["tt.divisibility", 16]] for i, t in enumerate(types) if t[0] == "*"},
    )
    target = GPUTarget("cuda", gpu.capability(chip), 32)
    compiled = triton.compile(source, target, {"num_stages": stages})
    ptx, c = compiled.asm["ptx"], np.zeros((M, N), np.float32)
    for pattern in expected:
        assert re.search(pattern, ptx), pattern
    # A descriptor is a tensor map, two sizes and two strides.
    values, maps = [], iter(compiled.metadata.tensordesc_meta or [])
    for x, kind in zip([*arguments, c], types, strict=True):
        if kind[0] == "*":
            values.append(x)
            continue
        meta = next(maps)
        how = meta["block_size"], meta["swizzle"], meta["fp4_padded"]
        values.append(emulator.map_rows(x, *how))
        values += [*map(c_int32, x.shape), c_int64(x.shape[1]), c_int64(1)]
    values += [c_void_p(), c_void_p()]
    threads = 32 * compiled.metadata.num_warps
    emulator.run(ptx, values, (1, 1), threads, compiled.metadata.shared)
    return c


def draw_integers(dtype):
    """Their sums are exact even in the few bits that FP8 sums keep."""
    return np.random.default_rng(0).integers(-2, 3, (2, M, K)).astype(TYPES[dtype])


@pytest.mark.parametrize(
    ("chip", "dtype", "in_registers", "expected"),
    [
        ("sm_89", "bf16", False, ["m16n8k16.*bf16", "ldmatrix", "cp.async.cg"]),
        ("sm_89", "fp16", False, ["m16n8k16.*f16"]),
        ("sm_89", "fp8e4nv", False, ["m16n8k32.*e4m3"]),
        ("sm_90a", "bf16", False, ["wgmma.*k16.*bf16"]),
        ("sm_90a", "fp16", True, [r"wgmma.*k16.*\}, \{"]),
        ("sm_90a", "fp8e4nv", False, ["wgmma.*k32.*e4m3"]),
        ("sm_90a", "fp8e5", False, ["wgmma.*k32.*e5m2"]),
        ("sm_100a", "bf16", False, ["tcgen05.mma.*kind::f16"]),
        ("sm_100a", "fp16", True, [r"tcgen05.mma.*kind::f16 \[.*\], \[", "tcgen05.st"]),
        ("sm_100a", "fp8e4nv", False, ["tcgen05.mma.*kind::f8f6f4"]),
        ("sm_100a", "fp8e5", False, ["tcgen05.mma.*kind::f8f6f4"]),
    ],
)
def test_plain_products(chip, dtype, in_registers, expected, emulator):
    a, w = draw_integers(dtype)
    constants = 128 // a.itemsize, in_registers
    c = multiply(emulator, chip, plain, [f"*{dtype}"] * 2, constants, [a, w], expected)
    exact = (1 + in_registers) * a.astype(float) @ w.astype(float).T
    np.testing.assert_array_equal(c, exact)


@pytest.mark.parametrize("chip", ["sm_90a"])
def test_tensor_maps(chip, emulator):
    a, w = draw_integers("fp16")
    types = ["tensordesc<fp16[128, 64]>"] * 2
    c = multiply(emulator, chip, mapped, types, [], [a, w], ["cp.async.bulk.tensor"])
    np.testing.assert_array_equal(c, a.astype(float) @ w.astype(float).T)


@pytest.mark.parametrize(
    ("chip", "tiled"), [("sm_100a", False), ("sm_100a", True), ("sm_120a", False)]
)
@pytest.mark.parametrize(
    "names",
    [
        ("mxfp4", "mxfp4"),
        ("nvfp4", "nvfp4"),
        ("mxfp8_e4m3", "mxfp8_e5m2"),
        ("mxfp8_e4m3", "mxfp4"),
    ],
    ids="-".join,
)
def test_block_scaled_products(chip, tiled, names, emulator):
    if chip == "sm_120a" and names == ("mxfp8_e4m3", "mxfp4"):
        pytest.skip("Triton decodes this pairing")
    rng = np.random.default_rng(1)
    types, elements, arguments, values = [], [], [], []
    for scheme in map(oracle.SCHEMES.get, names):
        x = rng.standard_normal((M, K)) * 2.0 ** rng.integers(-3, 3, (M, K))
        parts = oracle.quantize(x, scheme)
        parts[2:] = [np.array(1, np.float32)] * len(parts[2:])
        values.append(oracle.dequantize(parts, scheme, x.shape))
        scales, scale = parts[1], "fp8e4nv" if scheme.outer else "u8"
        if tiled:
            scales = scales.reshape(4, 32, -1, 4).swapaxes(0, 2).reshape(-1, 256)
        arguments += [parts[0], np.ascontiguousarray(scales)]
        elements.append(scheme.element.spelling[2:6].lower())
        stored = {"e4m3": "fp8e4nv", "e5m2": "fp8e5"}.get(elements[-1], "u8")
        types.append(f"tensordesc<{stored}[128, {32 * scheme.element.bits}]>")
        rows = 128 // scheme.block[0]
        types.append(f"tensordesc<{scale}[{rows}, 256]>" if tiled else f"*{scale}")

    constants = *elements, 256 // scheme.block[0], tiled
    expected = ["mma.*block_scale"] + ["tcgen05.cp"] * tiled
    stages = 1 + tiled
    c = multiply(emulator, chip, scaled, types, constants, arguments, expected, stages)
    assert_product(c, *values, np.zeros_like(c))
