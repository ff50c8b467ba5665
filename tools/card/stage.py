"""What the stages share."""

import os
from typing import Any

import numpy as np

from fpq.tuning.trial import measure_largest_error

REHEARSAL_VARIABLE = "FPQ_REHEARSAL"
IS_REHEARSAL = REHEARSAL_VARIABLE in os.environ
#: A stage's exit status when the machine lacks what it needs.
SKIPPED = 77
#: Where PyTorch computes. It cannot use the emulator.
TORCH_DEVICE = "cpu" if IS_REHEARSAL else "cuda"
#: Calls rotate through so many bytes of weights, which no L2 cache holds.
COLD_BYTES = 1 if IS_REHEARSAL else 256 << 20
#: How many kernels are compiled at once.
WORKERS = min(len(os.sched_getaffinity(0)), 12)


class Mismatch(Exception):
    """A kernel's result is not the expected one."""


def check_close(actual: Any, expected: Any, limit: float) -> None:
    """Checks the largest error of any element, in units of the expected RMS."""
    actual, expected = (np.asarray(each, np.float32) for each in (actual, expected))
    error = measure_largest_error(actual, expected)
    if not error <= limit:
        raise Mismatch(f"a result is off by {error:.2g} of their RMS")


def check_same_bits(actual: Any, expected: Any, subject: str) -> None:
    if actual.tobytes() != expected.tobytes():
        raise Mismatch(f"{subject} differs")
