"""Who owns the GPU's memory, and the rules of capture, in the emulated driver."""

import textwrap

import gpu
from scripts import run_script

START = """
import ctypes
import numpy as np
import pytest
import fpq
from fpq._driver import call_driver, load_driver
from fpq.tuning.candidates import list_for_shapes
from fpq.tuning.trial import MAX_ERROR, Trial

driver = load_driver()
candidates = list_for_shapes([(64, 2048, "fp8_block", "fp8_group")], "sm_90")
trial = Trial(candidates, next(iter(candidates.matmuls)), "sm_90", 1)
kernel, stream = trial.compile(), trial.place
"""


def run(script):
    run_script(START + textwrap.dedent(script), env=gpu.emulating(90))


def test_a_first_call_is_captured():
    """The emulator runs nothing while it captures, and refuses a wait meanwhile."""
    run("""
        replay, _ = trial.prepare_calls(kernel, 3)
        replay()
        replay()
        assert trial.measure_error(kernel, 3) < MAX_ERROR
        before = driver.countAllocations()
        assert trial.measure_error(kernel, 3) < MAX_ERROR
        assert driver.countAllocations() == before
    """)


def test_an_earlier_result_may_be_dropped_during_a_capture():
    run("""
        results = [trial.multiply(kernel, 3)]
        stream.capture(lambda: (results.clear(), trial.multiply(kernel, 3)))()
        assert trial.measure_error(kernel, 3) < MAX_ERROR
    """)


def test_a_wait_during_a_capture_is_an_error():
    run("""
        trial.get_inputs(3)
        with pytest.raises(fpq.Error, match="a graph cannot capture a call in which"):
            stream.capture(lambda: trial.run(kernel, 3))
        assert trial.measure_error(kernel, 3) < MAX_ERROR
    """)


def test_memory_is_freed_in_its_own_context():
    run("""
        result = trial.multiply(kernel, 3)
        own, other = ctypes.c_void_p(), ctypes.c_void_p()
        call_driver("cuCtxGetCurrent", ctypes.byref(own))
        call_driver("cuCtxCreate_v2", ctypes.byref(other), 0, 0)
        del result
        call_driver("cuCtxGetCurrent", ctypes.byref(current := ctypes.c_void_p()))
        assert current.value == other.value
        call_driver("cuCtxSetCurrent", own)
        assert trial.measure_error(kernel, 3) < MAX_ERROR
    """)


CALLER = """
import weakref

class Memory:
    '''Lends host memory that the emulator can address.'''

    def __init__(self):
        self.arena = np.zeros(1 << 22, np.uint8)
        self.owners = weakref.WeakValueDictionary()
        self.used = -self.arena.ctypes.data % 256
        size = ctypes.c_size_t(self.arena.size)
        call_driver("cuMemHostRegister_v2", self.arena.ctypes, size, 0)

    def allocate(self, size):
        if self.used + size > self.arena.size:
            raise MemoryError("the caller has no room")
        owner = self.owners[self.used] = self.arena[self.used :][:size]
        self.used += size + -size % 256
        return owner.ctypes.data, owner

    def view(self, owner, offset, shape, element):
        return owner[offset:][: 2 * np.prod(shape)].view(fpq._types.BF16).reshape(shape)

expected = trial.run(kernel, 3)
memory = stream.delivery.memory = Memory()
"""


def test_the_caller_owns_results_and_workspace():
    run(
        CALLER
        + textwrap.dedent("""
        results, before = [], driver.countAllocationCalls()
        assert np.array_equal(trial.multiply(kernel, 3), expected)
        assert driver.countAllocationCalls() == before
        assert not memory.owners

        replay = stream.capture(lambda: results.append(trial.multiply(kernel, 3)))
        assert not results[0].any()
        for _ in range(2):
            replay()
            assert np.array_equal(results[0], expected)
            results[0][:] = 0
    """)
    )


def test_the_callers_failure_reaches_it():
    run(
        CALLER
        + textwrap.dedent("""
        memory.used = memory.arena.size - 512
        with pytest.raises(MemoryError, match="the caller has no room"):
            trial.multiply(kernel, 3)
        memory.used = -memory.arena.ctypes.data % 256
        assert np.array_equal(trial.multiply(kernel, 3), expected)
    """)
    )
