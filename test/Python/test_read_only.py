"""Nothing changes a quantized tensor, so its packed copies never go stale."""

import copy
import pickle

import numpy as np
import pytest

import fpq
import gpu
from fpq._arrays import HOST
from harness import assert_product, assert_same_bits
from scripts import run_script

W = np.random.default_rng(0).standard_normal((8, 64), np.float32)
X = W[:3]
ENCODE = """
!q = !fpq.tensor<8x64xf32, fp8_row>
func.func @main(%x: tensor<8x64xf32>) -> !q {
  %q = fpq.quantize %x : tensor<8x64xf32> -> !q
  return %q : !q
}
func.func @join(%codes: tensor<8x64xi8>, %scales: tensor<8x1xf32>)
    -> (!q, tensor<8x1xf32>) {
  %twice = arith.addf %scales, %scales : tensor<8x1xf32>
  %q = fpq.assemble %codes, %twice : tensor<8x64xi8>, tensor<8x1xf32> -> !q
  return %q, %twice : !q, tensor<8x1xf32>
}
"""


def save_and_load(q, folder):
    fpq.save(folder / "q.safetensors", {"w": q})
    return fpq.load(folder / "q.safetensors")["w"]


def assert_read_only(q):
    for array in (*q.parts, q.codes, q.scales):
        with pytest.raises(ValueError, match="read-only"):
            array[...] = 0
        while isinstance(array, np.ndarray):
            with pytest.raises(ValueError, match="WRITEABLE"):
                array.flags.writeable = True
            array = array.base


def assert_holds(q, expected):
    y = fpq.matmul(X, q)
    assert_same_bits(q.dequantize(), expected)
    assert_product(y, X, expected, np.zeros_like(y))


SOURCES = {
    "quantize": lambda q, _: q,
    "constructor": lambda q, _: fpq.QuantizedTensor(
        q.scheme, q.shape, [part.copy() for part in q.parts]
    ),
    "from_codes": lambda q, _: fpq.QuantizedTensor.from_codes(
        q.scheme, q.codes.copy(), q.scales.copy(), *q.parts[2:]
    ),
    "load": save_and_load,
    "copy": lambda q, _: copy.copy(q),
    "deepcopy": lambda q, _: copy.deepcopy(q),
    "pickle 4": lambda q, _: pickle.loads(pickle.dumps(q, 4)),
    "pickle 5": lambda q, _: pickle.loads(pickle.dumps(q, 5)),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("scheme", ["fp8_row", "nvfp4", "mxfp6_e2m3", "nf4_dq"])
def test_parts_are_read_only(scheme, source, tmp_path):
    original = fpq.quantize(W, scheme)
    q = SOURCES[source](original, tmp_path)
    assert_read_only(q)
    assert_same_bits(q.dequantize(), original.dequantize())


def view_read_only(array):
    view = array.view()
    view.flags.writeable = False
    return view


def view_through_buffer(array):
    buffer = memoryview(array).toreadonly()
    return np.frombuffer(buffer, array.dtype).reshape(array.shape)


@pytest.mark.parametrize("view", [np.asarray, view_read_only, view_through_buffer])
@pytest.mark.parametrize("from_codes", [False, True])
def test_later_edits_to_given_arrays_are_not_seen(view, from_codes):
    original = fpq.quantize(W, "fp8_row")
    arrays = [part.copy() for part in original.parts]
    if from_codes:
        q = fpq.QuantizedTensor.from_codes("fp8_row", *map(view, arrays))
    else:
        q = fpq.QuantizedTensor("fp8_row", W.shape, [*map(view, arrays)])
    assert_holds(q, original.dequantize())
    for array in arrays:
        array[...] = 0
    assert_holds(q, original.dequantize())


def test_a_copy_shares_nothing_with_its_neighbours():
    q = fpq.quantize(W, "fp8_row")
    for other, parts in (
        copy.deepcopy((q, q.parts)),
        pickle.loads(pickle.dumps((q, q.parts), 4)),
    ):
        parts[1][...] = 0
        assert_holds(other, q.dequantize())


def test_results_of_a_module():
    module, q = fpq.compile(ENCODE), fpq.quantize(W, "fp8_row")
    assert_read_only(module(W))
    joined, scales = module["join"](*q.parts)
    scales[...] = 0
    assert_holds(joined, 2 * q.dequantize())


def test_attributes_are_read_only():
    q, other = fpq.quantize(W, "nf4"), fpq.quantize(W[:4], "mxfp4")
    for name in ("scheme", "shape", "parts"):
        with pytest.raises(AttributeError):
            setattr(q, name, getattr(other, name))
    with pytest.raises(AttributeError, match="read-only"):
        q.scheme.name = "af4"


def test_what_cannot_change_is_not_copied(tmp_path):
    q = fpq.quantize(W, "fp8_row")
    for other in (fpq.QuantizedTensor(q.scheme, q.shape, q.parts), copy.copy(q)):
        assert all(map(np.shares_memory, other.parts, q.parts))

    np.save(tmp_path / "codes.npy", q.parts[0])
    for mode in ("r", "r+"):
        codes = np.load(tmp_path / "codes.npy", mode)
        mapped = fpq.QuantizedTensor(q.scheme, q.shape, [codes, q.scales])
        assert np.shares_memory(mapped.parts[0], codes) == (mode == "r")

    fpq.save(tmp_path / "q.safetensors", {"w": q})
    entry = fpq.open_checkpoint(tmp_path / "q.safetensors")["w"]
    assert all(map(np.shares_memory, entry.read().parts, entry.read().parts))


@pytest.mark.parametrize("chip", ["sm_90a"])
def test_parts_on_the_gpu(chip):
    script = """
    import fpq, numpy as np, pytest

    clear = fpq.compile('''
    func.func @main(%x: tensor<8x1xf32>) -> (tensor<8x1xf32> {fpq.updates = 0}) {
      %zero = arith.constant 0.0 : f32
      %y = linalg.fill ins(%zero : f32) outs(%x : tensor<8x1xf32>) -> tensor<8x1xf32>
      return %y : tensor<8x1xf32> }''', "cuda")

    class Export:
        def __init__(self, array):
            self.array = array
        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options)
        def __dlpack_device__(self):
            return self.array.__dlpack_device__()

    host = fpq.quantize(np.ones((8, 64), "f4"), "fp8_row")
    codes, scales = map(fpq.to_device, host.parts)
    q = fpq.QuantizedTensor("fp8_row", (8, 64), [codes, scales])
    clear(scales)
    clear(Export(q.parts[1]))
    with pytest.raises(fpq.Error, match="writable"):
        clear(q.parts[1])
    assert not scales.numpy().any()
    assert (q.dequantize().numpy() == host.dequantize()).all()
    with pytest.raises(fpq.Error, match="expected data of shape"):
        fpq.QuantizedTensor("fp8_row", (8, 32), [codes, scales])
    """
    run_script(script, env=gpu.environment(chip))


@pytest.mark.parametrize("source", SOURCES)
def test_dlpack_exports_copies(source, tmp_path):
    q = SOURCES[source](fpq.quantize(W, "int8"), tmp_path)
    for array in (*q.parts, q.codes, q.scales, q.parts[0][2:], q.parts[1].T):
        exported = np.from_dlpack(array)
        assert not np.shares_memory(exported, array)
        assert (exported == array).all()
        with pytest.raises(BufferError, match="only as a copy"):
            array.__dlpack__(copy=False)


def test_kernels_read_parts_where_they_are():
    part = fpq.quantize(W, "mxfp4").parts[0]
    assert np.shares_memory(np.from_dlpack(HOST.lend(part)), part)


def test_what_is_made_from_a_part_is_ordinary():
    part = fpq.quantize(W, "fp8_row").parts[1]
    assert type(part + 1) is type(pickle.loads(pickle.dumps(part))) is np.ndarray
    assert type(part.max()) is np.float32
    assert repr(part).startswith("array(")
    mine = part.copy()
    assert np.shares_memory(np.from_dlpack(mine), mine)
