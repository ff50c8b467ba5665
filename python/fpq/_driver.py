"""The CUDA driver's streams and graphs, in the context that fpq works in."""

import ctypes
import functools
import weakref
from collections.abc import Callable
from ctypes import byref, c_uint64, c_void_p

from . import _native
from ._arrays import Cuda
from ._errors import Error

NON_BLOCKING = THREAD_LOCAL = 1


@functools.cache
def load_driver() -> ctypes.CDLL:
    # This says what is missing.
    _native.get_device()
    return ctypes.CDLL("libcuda.so.1")


def call_driver(name: str, *arguments: object) -> None:
    # This gives a new thread its context.
    _native.get_device()
    if status := getattr(load_driver(), name)(*arguments):
        raise Error(f"{name} failed with CUDA error {status}")


def get_device_name() -> str:
    name = ctypes.create_string_buffer(256)
    call_driver("cuDeviceGetName", name, len(name), _native.get_device()[0])
    return name.value.decode(errors="replace")


class Stream(Cuda):
    """Arrays on the current GPU, on a stream of their own that can be captured."""

    def __init__(self) -> None:
        super().__init__()
        self.handle = c_void_p()
        call_driver("cuStreamCreate", byref(self.handle), NON_BLOCKING)
        self.delivery = _native.Delivery(
            _native.Form.DLPACK, self.device, self.handle.value or 0
        )

    def capture(self, enqueue: Callable[[], object]) -> Callable[[], None]:
        """Returns a call that repeats the work of `enqueue`, and waits for it.

        `enqueue` must free whatever it allocates.
        """
        graph, executable = c_void_p(), c_void_p()
        call_driver("cuStreamBeginCapture_v2", self.handle, THREAD_LOCAL)
        try:
            enqueue()
        except BaseException:
            # The stream is of no use until its capture has ended.
            if load_driver().cuStreamEndCapture(self.handle, byref(graph)) == 0:
                call_driver("cuGraphDestroy", graph)
            raise
        call_driver("cuStreamEndCapture", self.handle, byref(graph))
        call_driver(
            "cuGraphInstantiateWithFlags", byref(executable), graph, c_uint64(0)
        )
        call_driver("cuGraphDestroy", graph)

        def replay() -> None:
            call_driver("cuGraphLaunch", executable, self.handle)
            self.delivery.synchronize()

        weakref.finalize(
            replay, load_driver().cuGraphExecDestroy, executable
        ).atexit = False
        return replay
