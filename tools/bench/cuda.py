"""A stream of the CUDA driver, and graphs of what is put on it."""

import ctypes
from collections.abc import Callable
from ctypes import byref, c_int, c_uint64, c_void_p

from .timing import Call

MAJOR, MINOR = 75, 76
NON_BLOCKING = THREAD_LOCAL = FREE_ON_LAUNCH = 1


class Stream:
    def __init__(self) -> None:
        try:
            self.driver = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            raise SystemExit(f"bench: found no NVIDIA driver: {error}") from error
        context, self.handle = c_void_p(), c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", byref(context), 0)
        self.call("cuCtxSetCurrent", context)
        self.call("cuStreamCreate", byref(self.handle), NON_BLOCKING)

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.driver, name)(*arguments):
            raise SystemExit(f"bench: {name} failed with CUDA error {status}")

    def get_chip(self) -> str:
        major, minor = c_int(), c_int()
        self.call("cuDeviceGetAttribute", byref(major), MAJOR, 0)
        self.call("cuDeviceGetAttribute", byref(minor), MINOR, 0)
        return f"sm_{major.value}{minor.value}"

    def capture(self, enqueue: Callable[[], None]) -> Call:
        """Returns a call that repeats the work of `enqueue`, and waits for it."""
        graph, executable = c_void_p(), c_void_p()
        self.call("cuStreamBeginCapture_v2", self.handle, THREAD_LOCAL)
        enqueue()
        self.call("cuStreamEndCapture", self.handle, byref(graph))
        flags = c_uint64(FREE_ON_LAUNCH)
        self.call("cuGraphInstantiateWithFlags", byref(executable), graph, flags)

        def replay() -> None:
            self.call("cuGraphLaunch", executable, self.handle)
            self.call("cuStreamSynchronize", self.handle)

        return replay
