"""Sealed arrays, which are read-only and have no writable alias.

A quantized tensor keeps packed copies of its parts, so the parts must never
change. NumPy's flag alone does not ensure that: it can be set again, and it says
nothing of other views of the same memory.
"""

import mmap
from typing import Any, overload

import numpy as np

from ._arrays import DeviceArray, to_device
from ._types import Array


class Seal:
    """Owns an array, and shows NumPy its memory as read-only."""

    def __init__(self, array: Array) -> None:
        self.array = array
        self.__array_interface__ = {
            "version": 3,
            "data": (array.ctypes.data, True),
            "shape": array.shape,
            "strides": array.strides,
            # The interface cannot spell the types of ml_dtypes.
            "typestr": f"|V{array.itemsize}",
        }


class SealedDeviceArray(DeviceArray):
    """Exports copies, since PyTorch ignores DLPack's read-only flag."""

    def __dlpack__(self, **options: Any) -> Any:
        if options.pop("copy", None) is False:
            raise BufferError("a quantized tensor's part is exported only as a copy")
        return to_device(self).__dlpack__(**options)


def is_sealed(array: Array | DeviceArray) -> bool:
    """Views of `bytes`, and of a file that is mapped read-only, are sealed too."""
    if isinstance(array, DeviceArray):
        return isinstance(array, SealedDeviceArray)
    owner: object = array
    while isinstance(owner, np.ndarray) and not owner.flags.writeable:
        owner = owner.base
    if isinstance(owner, memoryview):
        owner = owner.obj
    if isinstance(owner, mmap.mmap):
        return memoryview(owner).readonly
    return isinstance(owner, Seal | bytes)


@overload
def seal(array: Array) -> Array: ...
@overload
def seal(array: DeviceArray) -> DeviceArray: ...
def seal(array: Array | DeviceArray) -> Array | DeviceArray:
    """Takes over an array with no copy. The caller must never write to it again."""
    if is_sealed(array):
        return array
    if isinstance(array, DeviceArray):
        return SealedDeviceArray(array.source)
    return np.asarray(Seal(array)).view(array.dtype)


def seal_or_copy(array: Array | DeviceArray) -> Array | DeviceArray:
    """Returns a sealed array of the values, which is a copy if they could change."""
    if is_sealed(array):
        return array
    return seal(to_device(array) if isinstance(array, DeviceArray) else array.copy())
