"""fpq.Scheme, fpq.quantize and fpq.matmul, against the oracle."""

import pickle

import ml_dtypes
import numpy as np
import pytest

import fpq
import gpu
import oracle
from fpq import _kernels
from fpq._scheme import build_scheme
from harness import DTYPES, assert_product, assert_same_bits, awkward_values
from scripts import run_script

F32 = np.float32


def gaussian(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, F32)


def assert_same_parts(actual, expected):
    for part, other in zip(actual, expected, strict=True):
        assert_same_bits(part, other)


def test_schemes():
    bits = {"MXFP4": 4.25, "nvfp4": 4.5, "mxfp6_e2m3": 6.25, "fp8_tensor": 8, "int8": 9}
    assert {name: fpq.Scheme(name).bits_per_weight for name in bits} == bits
    assert fpq.Scheme("nf4_dq").bits_per_weight == pytest.approx(4.127, abs=1e-3)
    spelled = fpq.Scheme("<f4E2M1FN, block = [16], scale = f8E4M3FN, global = f32>")
    assert (spelled, str(spelled), spelled.block) == (
        fpq.Scheme("nvfp4"),
        "nvfp4",
        (16,),
    )
    with pytest.raises(fpq.Error, match="unknown scheme 'mxfp5'; the known ones"):
        fpq.Scheme("mxfp5")


@pytest.mark.parametrize("name", oracle.SCHEMES)
def test_a_scheme_is_its_levels(name):
    expected = oracle.SCHEMES[name]
    scheme = fpq.Scheme(str(expected))
    assert scheme.scale == expected.scale
    assert build_scheme(scheme.element, *scheme.levels) == scheme
    assert pickle.loads(pickle.dumps(scheme)).levels == scheme.levels


def test_changed_schemes():
    nvfp4 = fpq.Scheme("nvfp4")
    assert nvfp4.with_blocks(block=(16, 16)) == fpq.Scheme("nvfp4_2d")
    assert nvfp4.with_global(divides=True).for_each_matrix().spelling == (
        "<f4E2M1FN, block = [16], scale = f8E4M3FN, divisor = f32 per_matrix>"
    )
    assert fpq.Scheme("int4").with_global(divides=True) == fpq.Scheme("int4")
    with pytest.raises(fpq.Error, match="a second level must be a global or nested"):
        nvfp4.with_global(type="f16")


@pytest.mark.parametrize("name", oracle.SCHEMES)
def test_quantize(name):
    scheme, rng = oracle.SCHEMES[name], np.random.default_rng(1)
    for dtype in ("f32", "bf16", "f16"):
        x = awkward_values(rng, (2, 67, 21), DTYPES[dtype]).swapaxes(1, 2)[:, ::-1]
        q, parts = fpq.quantize(x, str(scheme)), oracle.quantize(x, scheme)
        assert_same_parts(q.parts, parts)
        assert_same_bits(q.dequantize(), oracle.dequantize(parts, scheme, x.shape))
        assert (q.shape, q.nbytes) == (x.shape, sum(part.nbytes for part in parts))
    others = [q.scales, *q.parts[2:]][: len(q.parts) - 1]
    assert_same_parts(
        fpq.QuantizedTensor.from_codes(q.scheme, q.codes, *others).parts, parts
    )
    assert_same_parts(pickle.loads(pickle.dumps(q)).parts, parts)


def test_recipes():
    x, schemes = gaussian(9, 70), oracle.SCHEMES
    for name, options, expected in (
        ("mxfp4", {"scale_rule": "mse"}, {"rule": "mse"}),
        ("mxfp4", {"rounding": "stochastic", "seed": 5}, {"seed": 5}),
        ("nvfp4", {"scale": 0.25}, {"given": F32(0.25)}),
    ):
        parts = oracle.quantize(x, schemes[name], **expected)
        assert_same_parts(fpq.quantize(x, name, **options).parts, parts)


def test_codes_and_scales_are_ml_dtypes():
    q = fpq.quantize(gaussian(3, 32), "mxfp6_e2m3")
    assert (q.codes.dtype, q.scales.dtype) == (
        ml_dtypes.float6_e2m3fn,
        ml_dtypes.float8_e8m0fnu,
    )
    assert_same_bits(q.codes.astype(F32) * q.scales.astype(F32), q.dequantize())
    with pytest.raises(fpq.Error, match="stores f6E3M2FN, but got float6_e2m3fn"):
        fpq.QuantizedTensor.from_codes("mxfp6_e3m2", q.codes, q.scales)


def test_f64_is_rounded_once():
    x = np.array([2.5 + 2**-40, 2.5, -3.5 + 2**-40, 1e300])
    assert fpq.quantize(x, "e2m1").dequantize().tolist() == [3, 2, -3, 6]


@pytest.mark.parametrize("name", oracle.SCHEMES)
def test_packing_is_undone(name):
    q = fpq.quantize(gaussian(2, 131, 263), str(oracle.SCHEMES[name]))
    for target, activations in (("cpu", ""), ("sm_89", ""), ("sm_100a", q.scheme.name)):
        product = _kernels.Product(
            "", "bf16", activations if q.scheme.scale == oracle.E8M0 else ""
        )
        again = _kernels.unpack(*_kernels.pack(q, product, target))
        kept = 1 if q.scheme.nested else None
        assert_same_parts(again.parts[:kept], q.parts[:kept])
        assert_same_bits(again.dequantize(), q.dequantize())


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


@pytest.mark.parametrize(
    ("weights", "activations", "dtype"),
    [("nvfp4", None, "f32"), ("mxfp4", "int8", "f16"), ("nf4_dq", None, "bf16")],
)
def test_matmul(weights, activations, dtype):
    q = fpq.quantize(OnlyDLPack(gaussian(37, 70)), weights)
    w = oracle.round_trip(gaussian(37, 70), oracle.SCHEMES[weights])
    base = gaussian(70, 3, 19, seed=1).astype(DTYPES[dtype]).T
    unaligned = np.frombuffer(b"0" + base.tobytes(), base.dtype, offset=1).reshape(
        -1, 70
    )
    for x in (base, base[0, 0], base[:0, 0], base[:, ::-1], unaligned):
        y = fpq.matmul(x, q, activations)
        assert (y.dtype, y.shape) == (x.dtype, (*x.shape[:-1], 37))
        a = oracle.round_trip(x.reshape(-1, 70), oracle.SCHEMES.get(activations))
        y = y.reshape(-1, 37)
        assert_product(y.astype(F32), a, w, np.zeros_like(y))


def test_static_scale_of_activations():
    x, q = gaussian(5, 64), fpq.quantize(gaussian(8, 64), "fp8_tensor")
    a = (x / F32(0.004)).clip(-448, 448).astype(ml_dtypes.float8_e4m3fn).astype(
        F32
    ) * F32(0.004)
    y = fpq.matmul(x, q, fpq.Activations("fp8_tensor", scale=0.004))
    assert_product(y, a, q.dequantize(), np.zeros_like(y))


def test_rounding_for_nothing_is_remarked_from_every_cache():
    """No processor multiplies weights in NF4 as integers."""
    x, w = gaussian(2, 128), gaussian(3, 128)
    for _ in range(2):
        q = fpq.quantize(w, "nf4")
        with pytest.warns(fpq.Remark, match="still multiplied in f32") as remarks:
            fpq.matmul(x, q, "int8")
        assert len(remarks) == 1
    source = next(iter(q.products.values())).product.write()
    with pytest.warns(fpq.Remark, match="still multiplied in f32"):
        fpq.compile(source)


@pytest.mark.filterwarnings("error::fpq.Remark")
@pytest.mark.parametrize(("weights", "activations"), [("mxfp4", "int8"), ("nf4", None)])
def test_fast_paths_are_quiet(weights, activations):
    x, q = gaussian(2, 64), fpq.quantize(gaussian(3, 64), weights)
    assert fpq.matmul(x, q, activations).shape == (2, 3)


def test_slow_path_is_remarked():
    x = gaussian(2, 20)
    q = fpq.quantize(gaussian(3, 20), str(oracle.SCHEMES["int3_tiles"]))
    with pytest.warns(fpq.Remark, match="slow path"):
        y = fpq.matmul(x, q)
    assert_product(y, x, q.dequantize(), np.zeros_like(y))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: fpq.quantize(x.astype(int), "nf4"), "but got int64"),
        (lambda x: fpq.quantize(x[0], "fp8_block"), "rank"),
        (lambda x: fpq.quantize(x, "nf4", scale_rule="ceil"), "ceil"),
        (lambda x: fpq.quantize(x, "nf4", scale=x), "expected tensor<4x1xf32>"),
        (lambda x: fpq.matmul(x.T, fpq.quantize(x, "nf4")), r"\(64, 4\) by the"),
        (lambda x: fpq.QuantizedTensor("nf4", (4, 64), [x, x]), "expected data of"),
        (lambda x: fpq.Activations("mxfp4", scale=1), "has no f32 scale"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(fpq.Error, match=message):
        call(gaussian(4, 64))


@pytest.mark.parametrize("chip", ["sm_90a", "sm_120a"])
def test_on_the_gpu(chip):
    script = """
    import fpq, ml_dtypes, numpy as np, oracle
    from harness import assert_product, assert_same_bits

    rng = np.random.default_rng(0)
    x = rng.standard_normal((2, 3, 96)).astype(ml_dtypes.bfloat16)
    w = rng.standard_normal((40, 96)).astype(x.dtype)
    q, scheme = fpq.quantize(fpq.to_device(w), "nvfp4"), oracle.SCHEMES["nvfp4"]
    assert q.device == "cuda" and q.parts[0].__dlpack_device__() == (2, 0)
    w = oracle.round_trip(w, scheme)
    assert_same_bits(q.dequantize().numpy(), w)
    assert_same_bits(q.to("cpu").dequantize(), w)
    y = fpq.matmul(fpq.to_device(x).source, q, "nvfp4").numpy()
    a = oracle.round_trip(x.reshape(6, 96), scheme)
    assert y.shape == (2, 3, 40)
    assert_product(y.reshape(6, 40).astype("f4"), a, w, np.zeros((6, 40), x.dtype))

    square = fpq.compile('''
    func.func @main(%x: tensor<?xf32>, %n: i32) -> (tensor<?xf32>, i32) {
      %y = arith.mulf %x, %x : tensor<?xf32>
      return %y, %n : tensor<?xf32>, i32 }''', "cuda")
    y, n = square(np.arange(3, dtype="f4"), 7)
    assert (y.numpy().tolist(), n) == ([0, 1, 4], 7)
    """
    run_script(script, env=gpu.environment(chip))


@pytest.mark.parametrize("name", ["q4_k", "q5_k", "q6_k"])
def test_small_super_blocks_keep_their_values(name):
    """Their factors are below f16's least value."""
    x = gaussian(16, 512) * np.float32(5e-6)
    assert (
        np.linalg.norm(fpq.quantize(x, name).dequantize() - x) < np.linalg.norm(x) / 10
    )
