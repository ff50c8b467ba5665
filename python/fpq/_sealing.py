"""Sealed arrays, which are read-only and have no writable alias.

A quantized tensor keeps packed copies of its parts, so the parts must never
change. NumPy's flag alone does not ensure that: it can be set again, and it says
nothing of other views of the same memory.
"""

import mmap
from typing import Any, SupportsIndex, overload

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


def require_copy(copy: bool | None) -> None:
    if copy is False:
        raise BufferError("a quantized tensor's part is exported only as a copy")


class SealedArray(np.ndarray[Any, Any]):
    """Exports copies, since PyTorch ignores DLPack's read-only flag.

    Its views do so too. In all else it passes for a plain array.
    """

    def __dlpack__(self, /, **options: Any) -> Any:
        # NumPy gives this class to copies as well, and those are the user's.
        if self.flags.writeable:
            return super().__dlpack__(**options)
        require_copy(options.pop("copy", None))
        return np.array(self).__dlpack__(**options)

    def __array_wrap__(
        self, array: Any, context: Any = None, return_scalar: bool = False, /
    ) -> Any:
        return array[()] if return_scalar else array

    def __reduce_ex__(self, protocol: SupportsIndex, /) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


class SealedDeviceArray(DeviceArray):
    """Exports copies likewise."""

    def __dlpack__(self, **options: Any) -> Any:
        require_copy(options.pop("copy", None))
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
    if isinstance(array, DeviceArray):
        return array if is_sealed(array) else SealedDeviceArray(array.source)
    if not is_sealed(array):
        array = np.asarray(Seal(array)).view(array.dtype)
    return array.view(SealedArray)


def seal_or_copy(array: Array | DeviceArray) -> Array | DeviceArray:
    """Returns a sealed array of the values, which is a copy if they could change."""
    if is_sealed(array):
        return seal(array)
    return seal(to_device(array) if isinstance(array, DeviceArray) else array.copy())
