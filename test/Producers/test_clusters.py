"""The emulator's pairs of blocks, on the PTX of Gluon, Triton's lower language."""

from ctypes import c_int32, c_int64, c_void_p

import numpy as np
import pytest
import triton
from triton.backends.compiler import GPUTarget
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon._runtime import GluonASTSource
from triton.experimental.gluon.language.nvidia import blackwell
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma

import gpu

# The blocks of a cluster each hold half of the rows, or all of them.
HALVES, COPIES = [[1, 0]], [[0, 0]]


@gluon.jit
def multiply(a, w, c, is_pair: gl.constexpr):
    left = gl.allocate_shared_memory(a.dtype, a.block_shape, a.layout)
    right = gl.allocate_shared_memory(w.dtype, w.block_shape, w.layout)
    layout: gl.constexpr = blackwell.TensorMemoryLayout(
        (128, 128), 1, cga_layout=[[1, 0]], two_ctas=is_pair
    )
    sums = blackwell.allocate_tensor_memory(gl.float32, [256, 128], layout)
    filled, done = (
        mbarrier.allocate_mbarrier(two_ctas=is_pair),
        mbarrier.allocate_mbarrier(),
    )
    mbarrier.init(filled, count=1)
    mbarrier.init(done, count=1)

    mbarrier.expect(filled, a.nbytes_per_cta + w.nbytes_per_cta)
    tma.async_load(a, [0, 0], filled, left)
    tma.async_load(w, [0, 0], filled, right, multicast=not is_pair)
    mbarrier.wait(filled, 0)
    blackwell.tcgen05_mma(
        left, right.permute((1, 0)), sums, use_acc=False, mbarriers=[done]
    )
    mbarrier.wait(done, 0)

    total = sums.load()
    rows = gl.arange(0, 256, gl.SliceLayout(1, total.type.layout))
    columns = gl.arange(0, 128, gl.SliceLayout(0, total.type.layout))
    gl.store(c + rows[:, None] * 128 + columns[None, :], total)


def describe(x, blocks):
    layout = gl.NVMMASharedLayout(128, 16, cga_layout=blocks)
    return f"tensordesc<fp16{list(x.shape)},{layout!r}>"


@pytest.mark.parametrize(
    ("is_pair", "instruction"),
    [(True, "tcgen05.mma.cta_group::2"), (False, "multicast::cluster")],
)
def test_two_blocks(is_pair, instruction, tmp_path, monkeypatch):
    monkeypatch.setenv("PTX_EMULATOR_IMPLICIT_FENCES", "1")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TRITON_DISABLE_LINE_INFO", "1")
    emulator, rng = (
        gpu.Emulator("sm_100a", tmp_path, monkeypatch),
        np.random.default_rng(0),
    )
    a, w = (rng.integers(-2, 3, (rows, 64)).astype(np.float16) for rows in (256, 128))
    types = {
        "a": describe(a, HALVES),
        "w": describe(w, HALVES if is_pair else COPIES),
        "c": "*fp32",
        "is_pair": "constexpr",
    }
    source = GluonASTSource(multiply, types, {"is_pair": is_pair})
    compiled = triton.compile(source, GPUTarget("cuda", 100, 32), {"num_ctas": 2})
    ptx, c = compiled.asm["ptx"], np.zeros((256, 128), np.float32)
    assert instruction in ptx

    values = []
    for x, meta in zip((a, w), compiled.metadata.tensordesc_meta, strict=True):
        values.append(emulator.map_rows(x, meta["block_size"], meta["swizzle"], False))
        values += [*map(c_int32, x.shape), c_int64(x.shape[1]), c_int64(1)]
    emulator.run(
        ptx, [*values, c, c_void_p(), c_void_p()], (2, 1), 128, compiled.metadata.shared
    )
    np.testing.assert_array_equal(c, a.astype(float) @ w.astype(float).T)
