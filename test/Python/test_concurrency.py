"""Threads share a compilation, and a fork never inherits one that is under way."""

import os
import threading
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import pytest

import fpq
from fpq import _kernels, _objects, _once
from scripts import run_script

THREADS = 4
IDENTITY = "func.func @main(%x: i32) -> i32 { return %x : i32 }"


@pytest.fixture
def hold(monkeypatch):
    """Makes a function's first call last until all other threads wait for it."""
    waiting = threading.Semaphore(0)

    class WatchedFuture(Future):
        def result(self):
            waiting.release()
            return super().result()

    monkeypatch.setattr(_once, "Future", WatchedFuture)

    def patch(module, name, failure=None):
        calls, function = [], getattr(module, name)

        def call(*arguments):
            calls.append(arguments)
            if len(calls) == 1:
                assert all(waiting.acquire(timeout=120) for _ in range(THREADS - 1))
                if failure:
                    raise failure
            return function(*arguments)

        monkeypatch.setattr(module, name, call)
        return calls

    return patch


def run_in_threads(work):
    with ThreadPoolExecutor(THREADS) as pool:
        return [pool.submit(work) for _ in range(THREADS)]


def multiply_ones(n):
    q = fpq.quantize(np.ones((n, 32), "f4"), "mxfp4")
    return fpq.matmul(np.ones(32, "f4"), q).tolist()


def test_weights_of_one_type_share_a_compilation(hold):
    q = fpq.quantize(np.ones((1021, 32), "f4"), "mxfp4")
    # With the layout known, the threads meet at the compilation.
    _kernels.pack(q, _kernels.Product("", "f32"), "cpu")
    calls = hold(_objects, "compile_cached")
    futures = run_in_threads(lambda: multiply_ones(1021))
    assert [future.result() for future in futures] == [[32] * 1021] * THREADS
    assert len(calls) == 1


def test_a_weight_is_packed_once(hold):
    q, calls = fpq.quantize(np.ones((8, 32), "f4"), "mxfp4"), hold(_kernels, "pack")
    futures = run_in_threads(lambda: fpq.matmul(np.ones(32, "f4"), q).tolist())
    assert [future.result() for future in futures] == [[32] * 8] * THREADS
    assert len(calls) == 1


def test_a_module_is_compiled_once(hold):
    calls = hold(_objects, "compile_cached")
    futures = run_in_threads(lambda: fpq.compile(IDENTITY)(7))
    assert [future.result() for future in futures] == [7] * THREADS
    assert len(calls) == 1


def test_a_failure_is_shared_but_not_kept(hold):
    calls = hold(_objects, "compile_cached", fpq.Error("out of memory"))
    futures = run_in_threads(lambda: fpq.compile(IDENTITY))
    assert {str(future.exception()) for future in futures} == {"out of memory"}
    assert len(calls) == 1
    assert fpq.compile(IDENTITY)(7) == 7


def test_an_interrupt_stops_only_its_own_thread(hold):
    hold(_objects, "compile_cached", KeyboardInterrupt())
    futures = run_in_threads(lambda: fpq.compile(IDENTITY)(7))
    assert [f.result() for f in futures if not f.exception()] == [7] * (THREADS - 1)


FORKING = """
import os, threading, fpq, numpy as np
from forking import run_in_child

def multiply(n=40):
    q = fpq.quantize(np.ones((n, 64), "f4"), "mxfp4")
    assert (fpq.matmul(np.ones((9, 64), "f4"), q) == 64).all()

def compile_constant(n):
    text = f"func.func @main() -> i32 {{ %n = arith.constant {n} : i32"
    assert fpq.compile(text + " return %n : i32 }")() == n
"""


def test_a_child_does_not_wait_for_its_parents_compilation():
    script = """
compile_cached, parent = fpq._objects.compile_cached, os.getpid()
started, forked = threading.Event(), threading.Event()
def stall(*arguments):
    if os.getpid() == parent:
        started.set()
        forked.wait()
    return compile_cached(*arguments)
fpq._objects.compile_cached = stall
other = threading.Thread(target=multiply, daemon=True)
other.start()
started.wait()
run_in_child(multiply)
forked.set()
other.join()
multiply()
"""
    run_script(FORKING + script)


def test_a_fork_waits_for_native_code():
    """Otherwise the child could inherit a lock of LLVM's, which nothing would free."""
    script = """
mark = fpq.compile('''
func.func @main(%state: tensor<2xf32>, %steps: index)
    -> (tensor<2xf32> {fpq.updates = 0}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant 1.0 : f32
  %started = tensor.insert %one into %state[%c0] : tensor<2xf32>
  %sum = scf.for %i = %c0 to %steps step %c1 iter_args(%x = %one) -> f32 {
    %next = arith.addf %x, %one : f32
    scf.yield %next : f32
  }
  %finished = tensor.insert %sum into %started[%c1] : tensor<2xf32>
  return %finished : tensor<2xf32> }''')
state = np.zeros(2, "f4")
other = threading.Thread(target=mark, args=[state, 1 << 28])
other.start()
while other.is_alive() and not state[0]:
    pass
def check_finished():
    assert state[1]
run_in_child(check_finished)
"""
    run_script(FORKING + script)


def test_forks_while_other_threads_are_in_the_compiler(tmp_path):
    script = """
import itertools
from concurrent.futures import ThreadPoolExecutor
done = threading.Event()
def repeat(work):
    for n in itertools.takewhile(lambda _: not done.is_set(), itertools.count(100)):
        work(n)
multiply()
with ThreadPoolExecutor() as pool:
    others = [pool.submit(repeat, f) for f in (compile_constant, lambda _: multiply())]
    try:
        for n in range(20):
            run_in_child(lambda: (compile_constant(n), multiply()))
    finally:
        done.set()
for other in others:
    other.result()
"""
    run_script(FORKING + script, env=os.environ | {"FPQ_CACHE_DIR": str(tmp_path)})
