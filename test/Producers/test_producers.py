"""Each recipe against its producer's library. `./run compare` runs this; CI does not.

Where a test leaves a case out or adjusts it, docs/formats.md says why.
"""

import ml_dtypes
import numpy as np
import pytest
import torch
from bitsandbytes import functional as bnb
from torchao.prototype.mx_formats.mx_tensor import ScaleCalculationMode, to_mx

import oracle
from harness import PATHS, Module, assert_same_bits, quantized_type, run_on

MX_ELEMENTS = {
    "mxfp4": torch.float4_e2m1fn_x2,
    "mxfp6_e2m3": "fp6_e2m3",
    "mxfp6_e3m2": "fp6_e3m2",
    "mxfp8_e4m3": torch.float8_e4m3fn,
    "mxfp8_e5m2": torch.float8_e5m2,
}


def draw(seed, exponents):
    """Gaussian rows, rows of ties, rows beside powers of two, and rows of zeros."""
    rng = np.random.default_rng(seed)
    gaussian = rng.standard_normal((256, 256), np.float32)
    grid = (rng.integers(-64, 65, (128, 256)) / 8).astype(np.float32)
    # Each block's largest value is one of those at which some rule steps up.
    tops = rng.choice([1, 1.5, 1.75, 1.875, 1.9375], (128, 8, 1)).astype(np.float32)
    tops = (tops.view(np.int32) + rng.integers(-1, 2, tops.shape, np.int32)).view("f4")
    edges = rng.uniform(-0.9, 0.9, (128, 8, 32)).astype(np.float32)
    edges[..., :1] = tops
    x = np.concatenate([gaussian, grid, edges.reshape(128, 256)])
    x[::3] = x[::3].astype(ml_dtypes.bfloat16)
    x *= np.float32(2) ** rng.choice(exponents, (len(x), 1)).astype(np.float32)
    x[5], x[7, :64], x[9, ::7] = 0, 0, -0.0
    return x


def quantize(x, name, path, folder, attributes=""):
    module = Module()
    value = (module.constant if path == "folder" else module.argument)(x)
    count = len(oracle.quantize(x[:1], oracle.SCHEMES[name]))
    stored = module.quantize(value, x, name, attributes=attributes)
    module.result(stored, quantized_type(x, name), count)
    return run_on(path, module, folder)


def as_bytes(tensor):
    return tensor.contiguous().view(torch.uint8).numpy()


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("rule", ["floor", "ceil", "rceil", "even"])
@pytest.mark.parametrize("name", MX_ELEMENTS)
def test_torchao(name, rule, path, tmp_path, monkeypatch):
    # Off Blackwell, torchao's rceil is ceil(log2()), which f32 gets wrong.
    log2 = torch.log2
    monkeypatch.setattr(torch, "log2", lambda tensor: log2(tensor.double()))
    x = draw(1, [0, 0, -9, 9, -100, 120])
    data, scales = quantize(x, name, path, tmp_path, f'{{scale_rule = "{rule}"}}')
    mode = ScaleCalculationMode(rule)
    their_scales, codes = to_mx(torch.from_numpy(x), MX_ELEMENTS[name], 32, mode)
    assert_same_bits(scales, as_bytes(their_scales))
    if "fp6" in name:
        data = oracle.read_rows(data.view(np.uint8), oracle.SCHEMES[name], x.shape[1])
    np.testing.assert_array_equal(data.astype(np.uint8), as_bytes(codes))


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("exponents", [[0], [0, -9, 9], [-40, -70], [90, 100]])
def test_model_optimizer(exponents, path, tmp_path, monkeypatch):
    # Model Optimizer still names this decorator, which PyTorch has removed.
    monkeypatch.setattr(torch.jit, "script", lambda function: function, raising=False)
    from modelopt.torch.quantization.qtensor import NVFP4QTensor

    x = draw(2, exponents)
    data, scales, g = quantize(x, "nvfp4", path, tmp_path)
    theirs, their_scales, their_g = NVFP4QTensor.quantize(torch.from_numpy(x), 16)
    assert_same_bits(g, their_g.numpy())
    assert_same_bits(scales, as_bytes(their_scales))
    codes, their_codes = (
        oracle.read_rows(part.view(np.uint8), oracle.SCHEMES["nvfp4"], x.shape[1])
        for part in (data, theirs._quantized_data.numpy())
    )
    is_negative_zero = (x == 0) & np.signbit(x)
    np.testing.assert_array_equal(codes, np.where(is_negative_zero, 8, their_codes))


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("short", [False, True])
def test_bitsandbytes(short, path, tmp_path):
    x = draw(3, [0, 0, -9, 9, -100, 120])
    x = x.reshape(1, -1)[:, : 64 * 400 + 38] if short else x
    data, scales = quantize(x, "nf4", path, tmp_path)
    their_data, state = bnb.quantize_4bit(
        torch.from_numpy(x), blocksize=64, quant_type="nf4"
    )
    assert_same_bits(scales.ravel(), state.absmax.numpy())
    data = data.view(np.uint8).ravel()[: their_data.numel()]
    np.testing.assert_array_equal(data << 4 | data >> 4, their_data.numpy().ravel())


def test_bitsandbytes_double_quantization(tmp_path):
    x = draw(4, [0])
    data, scales, nested, offset, table = quantize(x, "nf4_dq", "cpu", tmp_path)
    their_data, state = bnb.quantize_4bit(
        torch.from_numpy(x), blocksize=64, compress_statistics=True, quant_type="nf4"
    )
    data = data.view(np.uint8).ravel()
    np.testing.assert_array_equal(data << 4 | data >> 4, their_data.numpy().ravel())
    assert_same_bits(table, state.state2.code.numpy())
    np.testing.assert_array_max_ulp(offset, state.offset.numpy(), 1)

    # Their decoder reads fpq's parts as fpq does.
    state.absmax = torch.from_numpy(scales.view(np.uint8).ravel())
    state.state2.absmax, state.offset = map(torch.from_numpy, (nested, offset))
    parts = data.reshape(len(x), -1), scales.view(np.uint8), nested, offset, table
    ours = oracle.dequantize(parts, oracle.SCHEMES["nf4_dq"], x.shape)
    assert_same_bits(bnb.dequantize_4bit(their_data, state).numpy(), ours)
