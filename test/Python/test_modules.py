"""Compiling and calling modules, and the cache of kernels."""

import os
import threading

import numpy as np
import pytest

import fpq
import oracle
from harness import ROOT, assert_same_bits, relative_rms
from scripts import finish, run_script, start

MODULE = """
!q = !fpq.tensor<?x?xf32, mxfp4>
func.func @encode(%x: tensor<?x?xf32>) -> !q {
  %q = fpq.quantize %x : tensor<?x?xf32> -> !q
  return %q : !q
}
func.func @decode(%q: !q, %n: i32) -> (tensor<?x?xbf16>, i32) {
  %x = fpq.dequantize %q : !q -> tensor<?x?xbf16>
  %twice = arith.addi %n, %n : i32
  return %x, %twice : tensor<?x?xbf16>, i32
}
func.func @set(%x: tensor<4xf32>, %i: index, %v: f32)
    -> (tensor<4xf32> {fpq.updates = 0}) {
  %y = tensor.insert %v into %x[%i] : tensor<4xf32>
  return %y : tensor<4xf32>
}
"""


def test_calls():
    module, x = fpq.compile(MODULE), np.linspace(-3, 3, 140, dtype="f4").reshape(2, 70)
    y, twice = module["decode"](module["encode"](x), 21)
    assert_same_bits(y, oracle.round_trip(x, oracle.SCHEMES["mxfp4"]))
    assert (twice, y.dtype.name) == (42, "bfloat16")
    state = np.zeros(4, "f4")
    assert module["set"](state, 2, 1.5) is None
    assert state.tolist() == [0, 0, 1.5, 0]
    for call, message in (
        (lambda: module(x), "no public function 'main'; there are encode"),
        (lambda: module["encode"](), "takes 1 arguments, but got 0"),
        (lambda: module["encode"](x[0]), "argument 0: expected tensor"),
        (lambda: module["decode"](fpq.quantize(x, "nf4"), 1), "in mxfp4"),
        (lambda: module["set"](x[0, :8:2], 0, 0), "it is updated"),
        (lambda: module["set"](state, 0.5, 0), "0.5 is no index"),
    ):
        with pytest.raises(fpq.Error, match=message):
            call()


def test_quantizing_a_module():
    path, x = ROOT / "docs/examples/linear.mlir", np.ones((2, 64), "f4")
    with pytest.warns(fpq.Remark, match="quantized"):
        text = fpq.optimize(path, "fpq-quantize{weights=nf4}")
    y = fpq.compile(path, quantize="weights=nf4 remarks=false")(x)
    assert "nf4" in text
    assert relative_rms(y, fpq.compile(text, "reference")(x)) < 1e-6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["\nfunc.func @f() { oops }"], r"2:18.*'oops' is unknown"),
        ([MODULE, "tpu"], "unknown target 'tpu'"),
        (["func.func @f(%x: memref<2xf32>) { return }"], "only ranked tensors"),
    ],
)
def test_diagnostics_are_exceptions(arguments, message):
    with pytest.raises(fpq.Error, match=message):
        fpq.compile(*arguments)


def test_other_threads_run_during_a_call():
    """Python hands the GIL over only when a thread blocks, or lets it go."""
    script = """
    import sys, threading, time, fpq, numpy as np
    x = np.ones((512, 2048), "f4")
    q, seen, calling = fpq.quantize(x, "mxfp4"), [], False
    fpq.matmul(x, q)
    sys.setswitchinterval(1000)
    def watch():
        while not seen:
            time.sleep(0.001)
            seen.extend([True] * calling)
    threading.Thread(target=watch, daemon=True).start()
    calling = True
    print(any(fpq.matmul(x, q) is None or seen for _ in range(1000)))
    """
    assert run_script(script) == "True\n"


def test_concurrent_calls():
    q, results = fpq.quantize(np.ones((256, 64), "f4"), "mxfp4"), {}

    def work(n):
        x = np.full((3, 64), n, "f4")
        results[n] = {fpq.matmul(x, q).sum() for _ in range(200)}

    threads = [threading.Thread(target=work, args=(n,)) for n in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert results == {n: {n * 3 * 256 * 64} for n in range(4)}


GROWTH = """
import ctypes, gc, statistics, sys, fpq, numpy as np
class Heap(ctypes.Structure):
    names = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keep"
    _fields_ = [(name, ctypes.c_size_t) for name in names.split()]
libc = ctypes.CDLL(None)
libc.mallinfo2.restype = Heap
def count_bytes():
    gc.collect()
    # It keeps the names that attributes were looked up by, and fills up by chance.
    sys._clear_type_cache()
    heap = libc.mallinfo2()
    return heap.uordblks + heap.hblkhd
x = np.ones((2, 64), "f4")
q, sizes = fpq.quantize(x, "nvfp4"), np.zeros(12)
for round in range(len(sizes)):
    for _ in range(1000):
        fpq.matmul(x, q)
        fpq.quantize(x, "nvfp4").dequantize()
        if sys.argv[1:] == ["leak"]:
            libc.malloc(1)
    sizes[round] = count_bytes()
print(statistics.median(np.diff(sizes)) / 1000)
"""


def measure_growth(*arguments):
    """Returns the bytes by which the heap grows with each call, in a typical round.

    A leak grows it in every round, and a cache or an arena that fills in only a few.
    """
    env = os.environ | {"PYTHONMALLOC": "malloc"}
    return float(run_script(GROWTH, *arguments, env=env))


def test_calls_leak_nothing():
    assert measure_growth() < 1


def test_the_smallest_leak_would_show():
    assert measure_growth("leak") > 16


PRODUCT = """
import os, sys, fpq, numpy as np
def multiply():
    q = fpq.quantize(np.ones((512, 64), "f4"), "mxfp4")
    return fpq.matmul(np.ones((1, 64), "f4"), q).sum()
print(multiply(), flush=True)
if sys.argv[1:] == ["fork"]:
    child = os.fork()
    status = os.waitpid(child, 0)[1] if child else print(multiply())
    sys.exit(status)
"""


def test_cache(tmp_path):
    env = os.environ | {"FPQ_CACHE_DIR": str(tmp_path)}
    racers = [start("-c", PRODUCT, env=env) for _ in range(3)]
    assert [*map(finish, racers)] == ["32768.0\n"] * 3
    (entry,) = tmp_path.iterdir()
    whole, written = entry.read_bytes(), entry.stat().st_mtime_ns
    assert run_script(PRODUCT, "fork", env=env) == "32768.0\n" * 2
    assert entry.stat().st_mtime_ns == written

    entry.write_bytes(whole[:-900] + bytes(900))
    assert run_script(PRODUCT, env=env) == "32768.0\n"
    assert entry.read_bytes() == whole
    assert run_script(PRODUCT, env=env | {"FPQ_CACHE_DIR": str(entry)}) == "32768.0\n"
