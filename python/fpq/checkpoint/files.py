"""The arrays of a safetensors file, mapped."""

import contextlib
import dataclasses
import json
import math
import mmap
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from .._errors import Error
from .._types import ELEMENTS, NARROW, Array, DType, Shape

DTYPES: dict[str, DType] = {name.upper(): dtype for name, dtype in ELEMENTS.items()} | {
    **{f"U{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    "BOOL": ELEMENTS["i1"],
    "C64": np.dtype(np.complex64),
    "F8_E4M3": NARROW["f8E4M3FN"],
    "F8_E4M3FNUZ": NARROW["f8E4M3FNUZ"],
    "F8_E5M2": NARROW["f8E5M2"],
    "F8_E5M2FNUZ": NARROW["f8E5M2FNUZ"],
    "F8_E8M0": NARROW["f8E8M0FNU"],
}
MAX_HEADER_BYTES, MAX_RANK, MAX_ELEMENTS = 100_000_000, 16, 1 << 48


@dataclasses.dataclass
class File:
    name: str
    #: Takes an offset and a size.
    read_bytes: Callable[[int, int], Array]
    metadata: dict[str, str] = dataclasses.field(default_factory=dict)
    arrays: list["Stored"] = dataclasses.field(default_factory=list)
    #: Whether each read is a request to the hub.
    is_remote: bool = False

    def add(self, name: str, code: str, shape: Shape, offset: int) -> "Stored":
        """Takes safetensors' name of the type. A pair of F4 is a byte."""
        stored = Stored(self, name, DTYPES.get(code, DTYPES["U8"]), shape, offset)
        if len(shape) > MAX_RANK or math.prod(filter(None, shape)) > MAX_ELEMENTS:
            raise stored.complain(
                f"is past the limits of rank {MAX_RANK} and 2^48 elements"
            )
        if code == "F4":
            if not shape or shape[-1] % 2:
                raise stored.complain("has rows of F4 that are no whole bytes")
            code, stored.shape = "U8", (*shape[:-1], shape[-1] // 2)
        if code not in DTYPES:
            raise stored.complain(f"has the type {code}, which fpq does not read")
        self.arrays.append(stored)
        return stored


@dataclasses.dataclass
class Stored:
    """An array in a file."""

    file: File
    name: str
    dtype: DType
    shape: Shape
    offset: int

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def read(self) -> Array:
        data = self.file.read_bytes(self.offset, self.nbytes)
        return data.view(self.dtype).reshape(self.shape)

    def complain(self, fault: str) -> Error:
        return Error(f"{self.file.name}: tensor '{self.name}' {fault}")

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Adds the file and the tensor to errors that name neither."""
        try:
            yield
        except Error as error:
            if str(error).startswith(self.file.name):
                raise
            raise self.complain(f"cannot be read: {error}") from None

    def expect(self, *shapes: Shape, dtypes: tuple[DType, ...] = ()) -> "Stored":
        if shapes and self.shape not in shapes:
            raise self.complain(
                f"has the shape {self.shape}, where {shapes[0]} would fit"
            )
        if dtypes and self.dtype not in dtypes:
            raise self.complain(f"is {self.dtype}, where {dtypes[0]} would fit")
        return self

    def get_matrix_shape(self) -> tuple[int, int]:
        if len(self.shape) != 2:
            raise self.complain(f"has the shape {self.shape}, where a matrix would fit")
        return self.shape[0], self.shape[1]


def map_file(path: Path) -> File:
    """Maps a file, so that a tensor's pages are released with its last array."""
    with path.open("rb") as stream:
        mapping = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)

    def read_bytes(offset: int, size: int) -> Array:
        array = np.frombuffer(mapping, np.uint8, size, offset)
        slack = offset % mmap.PAGESIZE
        if size:
            weakref.finalize(
                array, mapping.madvise, mmap.MADV_DONTNEED, offset - slack, size + slack
            )
        return array

    return File(str(path), read_bytes)


def explain_failure(path: Path, error: Exception) -> Error:
    """Finds the tensor at fault, which the library's message does not name."""
    with (
        path.open("rb") as stream,
        contextlib.suppress(
            ValueError, LookupError, TypeError, AttributeError, RecursionError
        ),
    ):
        start = stream.read(8)
        if start == b"version ":
            return Error(f"{path}: is a Git LFS pointer; run `git lfs pull`")
        size = int.from_bytes(start, "little")
        if (room := path.stat().st_size - 8 - size) < 0:
            raise ValueError
        if size > MAX_HEADER_BYTES:
            return Error(
                f"{path}: has a header past the limit of {MAX_HEADER_BYTES} bytes"
            )
        header = json.loads(stream.read(size))
        header.pop("__metadata__", None)
        ends = sorted(
            (fields["data_offsets"][1], name) for name, fields in header.items()
        )
        if cut := [name for end, name in ends if end > room]:
            return Error(f"{path}: tensor '{cut[0]}' is cut off: the file is truncated")
    return Error(f"{path}: is truncated, or is no safetensors file: {error}")


def open_safetensors(path: Path) -> File:
    try:
        reader: Any = safetensors.safe_open(path, "numpy")
    except safetensors.SafetensorError as error:
        raise explain_failure(path, error) from None
    # The library's own arrays are copies, and NumPy's types alone. It has checked
    # that the tensors fill the file to its end.
    file, end = map_file(path), path.stat().st_size
    with reader:
        file.metadata = reader.metadata() or {}
        for name in reversed(reader.offset_keys()):
            header = reader.get_slice(name)
            stored = file.add(name, header.get_dtype(), tuple(header.get_shape()), 0)
            stored.offset = end = end - stored.nbytes
    return file
