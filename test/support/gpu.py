"""The device that GPU code runs on: the emulator, or the card that FPQ_DEVICE names."""

import ctypes
import os
import re
import shutil
import tempfile
from ctypes import byref, c_size_t, c_void_p
from pathlib import Path

import numpy as np
import pytest

BUILD = Path(os.environ.get("FPQ_BUILD", Path(__file__).parents[2] / "build"))
EMULATOR = BUILD / "emulator" / "libcuda.so.1"
# A compute capability, such as 90.
DEVICE = int(os.environ.get("FPQ_DEVICE", 0))
# A command, such as compute-sanitizer, that starts each run on it.
LAUNCHER = os.environ.get("FPQ_LAUNCHER", "").split()
CHIPS = ["sm_89", "sm_90a", "sm_100a", "sm_120a"]


def capability(chip):
    return int(re.search(r"\d+", chip)[0])


def emulating(chip, **settings):
    """Returns the environment in which the emulator stands in for the driver."""
    names = {f"PTX_EMULATOR_{name.upper()}": str(v) for name, v in settings.items()}
    path = {"LD_LIBRARY_PATH": str(EMULATOR.parent), "PTX_EMULATOR_CHIP": str(chip)}
    return os.environ | path | names


def find_skip_reason(chip):
    """Returns why the device cannot run code for `chip`, or None if it can."""
    needed = capability(chip)
    if DEVICE and (needed > DEVICE or (chip.endswith("a") and needed != DEVICE)):
        return f"this card cannot run code for {chip}"
    return None


def environment(chip):
    if reason := find_skip_reason(chip):
        pytest.skip(reason)
    return dict(os.environ) if DEVICE else emulating(capability(chip))


class Emulator:
    """A fresh copy of the emulator in this process, which runs PTX on arrays."""

    def __init__(self, chip, folder, monkeypatch):
        monkeypatch.setenv("PTX_EMULATOR_CHIP", str(capability(chip)))
        self.library = ctypes.CDLL(shutil.copy(EMULATOR, tempfile.mkdtemp(dir=folder)))
        context = c_void_p()
        self.call("cuDevicePrimaryCtxRetain", byref(context), 0)
        self.call("cuCtxSetCurrent", context)

    def call(self, name, *arguments):
        if status := getattr(self.library, name)(*arguments):
            raise RuntimeError(f"{name} failed with {status}")

    def upload(self, array):
        address, size = c_void_p(), c_size_t(array.nbytes)
        self.call("cuMemAllocFromPoolAsync", byref(address), size, None, None)
        self.call("cuMemcpyHtoDAsync_v2", address, array.ctypes, size, None)
        return address

    def map_rows(self, array, box, swizzle, pads_nibbles):
        """Returns a tensor map of a matrix of bytes or of f16."""
        storage = np.zeros(192, np.uint8)
        start = -storage.ctypes.data % 64
        tensor_map = (ctypes.c_uint8 * 128).from_buffer(storage, start)
        sizes, stride = np.array(array.shape[::-1]), np.array(array.strides[:1])
        shape, steps = np.array(box[::-1], np.int32), np.ones(2, np.int32)
        sizes[0] *= 2 if pads_nibbles else 1
        element = 14 if pads_nibbles else {1: 0, 2: 6}[array.itemsize]
        self.call(
            "cuTensorMapEncodeTiled",
            *(tensor_map, element, 2, self.upload(array)),
            *(x.ctypes for x in (sizes, stride, shape, steps)),
            *(0, swizzle, 0, 0),
        )
        return tensor_map

    def run(self, ptx, arguments, grid=(1, 1), threads=32, shared=0):
        """Launches the first kernel. Arrays are uploaded, and then updated."""
        module, kernel = c_void_p(), c_void_p()
        name = re.search(r"\.entry (\w+)", ptx)[1]
        self.call("cuModuleLoadDataEx", byref(module), ptx.encode(), 0, None, None)
        self.call("cuModuleGetFunction", byref(kernel), module, name.encode())
        self.call("cuFuncSetAttribute", kernel, 8, shared)
        values = [self.upload(x) if isinstance(x, np.ndarray) else x for x in arguments]
        pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
        shape = *grid, 1, threads, 1, 1
        self.call("cuLaunchKernel", kernel, *shape, shared, None, pointers, None)
        for x, address in zip(arguments, values, strict=True):
            if isinstance(x, np.ndarray):
                size = c_size_t(x.nbytes)
                self.call("cuMemcpyDtoHAsync_v2", x.ctypes, address, size, None)
