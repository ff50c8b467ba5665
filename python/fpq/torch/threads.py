"""Two pools that each spin while they wait would fight for the processors."""

import ctypes
import os

import torch

from .. import _native

OMP_PAUSE_SOFT = 1


def share() -> None:
    """Runs kernels on PyTorch's threads, so `torch.set_num_threads` rules both."""
    if not torch.backends.openmp.is_available():
        return
    library = ctypes.CDLL(torch._C.__file__)
    names = "GOMP_parallel", "omp_get_thread_num", "omp_get_num_threads"
    _native.use_openmp(
        tuple(ctypes.cast(library[name], ctypes.c_void_p).value or 0 for name in names)
    )
    # A forked child would wait for ever for its parent's OpenMP threads. So they end
    # before a fork, and each process starts its own at its next parallel loop.
    pause = library.omp_pause_resource_all
    os.register_at_fork(before=lambda: pause(OMP_PAUSE_SOFT))
