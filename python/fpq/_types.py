"""MLIR's types, and their counterparts in NumPy."""

import functools
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from . import _native

Array = NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[int, ...]

# In the order of `FpqElement`.
ELEMENTS: dict[str, DType] = {
    "i1": np.dtype(np.bool_),
    "i8": np.dtype(np.int8),
    "i16": np.dtype(np.int16),
    "i32": np.dtype(np.int32),
    "i64": np.dtype(np.int64),
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
}
BYTE, BF16, F32 = np.dtype(np.uint8), ELEMENTS["bf16"], ELEMENTS["f32"]
FLOATS = {ELEMENTS[name]: name for name in ("f32", "bf16", "f16")}
NARROW: dict[str, DType] = {
    "f4E2M1FN": np.dtype(ml_dtypes.float4_e2m1fn),
    "f6E2M3FN": np.dtype(ml_dtypes.float6_e2m3fn),
    "f6E3M2FN": np.dtype(ml_dtypes.float6_e3m2fn),
    "f8E4M3FN": np.dtype(ml_dtypes.float8_e4m3fn),
    "f8E4M3FNUZ": np.dtype(ml_dtypes.float8_e4m3fnuz),
    "f8E5M2": np.dtype(ml_dtypes.float8_e5m2),
    "f8E5M2FNUZ": np.dtype(ml_dtypes.float8_e5m2fnuz),
    "f8E8M0FNU": np.dtype(ml_dtypes.float8_e8m0fnu),
    "i2": np.dtype(ml_dtypes.int2),
    "i4": np.dtype(ml_dtypes.int4),
    "ui2": np.dtype(ml_dtypes.uint2),
    "ui4": np.dtype(ml_dtypes.uint4),
}
SIGNED = {f"i{bits}" for bits in range(2, 9)}
# The types that a function's numbers and arrays may have.
NUMBERS = {
    **ELEMENTS,
    **{f"si{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    "index": ELEMENTS["i64"],
}
DYNAMIC = -1


def swap_matrix(sizes: Shape) -> Shape:
    return (*sizes[:-2], *reversed(sizes[-2:]))


class ValueType(NamedTuple):
    """A scalar has no shape, and only a quantized tensor has a scheme."""

    shape: Shape | None
    element: str = "f32"
    scheme: str | None = None

    def __str__(self) -> str:
        if self.shape is None:
            return self.element
        sizes = "".join("?x" if size == DYNAMIC else f"{size}x" for size in self.shape)
        if self.scheme:
            return f"!fpq.tensor<{sizes}{self.element}, {self.scheme}>"
        return f"tensor<{sizes}{self.element}>"

    @property
    def dtype(self) -> DType:
        return NUMBERS[self.element]


@functools.lru_cache(maxsize=4096)
def get_tensor_type(text: str) -> _native.TensorType:
    """Returns the compiler's handle to an `!fpq.tensor`, which may be packed."""
    return _native.TensorType(text)


@functools.cache
def get_shape(stored: str) -> Shape:
    """Returns the logical shape of an `!fpq.tensor`."""
    return ValueType(*get_tensor_type(stored).describe()).shape or ()
