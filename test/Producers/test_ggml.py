"""GGUF's schemes beside ggml's own quantizers, which llama-cpp-python builds."""

import ctypes
import sysconfig

import gguf
import numpy as np
import pytest

import fpq

SHAPE = 64, 2048
DISTRIBUTIONS = {
    "normal": lambda rng: rng.standard_normal(SHAPE),
    "heavy_tails": lambda rng: rng.standard_t(3, SHAPE),
    "uniform": lambda rng: rng.uniform(-1, 1, SHAPE),
    "one_sided": lambda rng: -abs(rng.standard_normal(SHAPE)),
    "outlier_columns": lambda rng: rng.normal(0, rng.lognormal(size=SHAPE[1]), SHAPE),
}


def round_trip_by_ggml(x, kind):
    folder = f"{sysconfig.get_path('platlib')}/llama_cpp/lib"
    length, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = np.empty((len(x), x.shape[1] // length * size), np.uint8)
    ctypes.CDLL(f"{folder}/libggml-base.so").ggml_quantize_chunk(
        int(kind), x.ctypes, blocks.ctypes, *map(ctypes.c_int64, (0, *x.shape)), None
    )
    return gguf.dequantize(blocks, kind), blocks.nbytes


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize("name", ["q4_k", "q5_k", "q6_k", "iq4_nl"])
def test_no_more_error_in_the_same_bytes(name, distribution):
    x = (DISTRIBUTIONS[distribution](np.random.default_rng(0)) / 50).astype("f4")
    theirs, size = round_trip_by_ggml(x, gguf.GGMLQuantizationType[name.upper()])
    q = fpq.quantize(x, name)
    assert q.nbytes == size
    assert np.linalg.norm(q.dequantize() - x) <= np.linalg.norm(theirs - x)
