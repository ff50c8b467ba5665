"""MLIR's types, as text and as NumPy has them."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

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
DYNAMIC = -1


def spell_shape(shape: Sequence[int]) -> str:
    return "".join("?x" if size == DYNAMIC else f"{size}x" for size in shape)


def spell_tensor(shape: Sequence[int], element: str) -> str:
    return f"tensor<{spell_shape(shape)}{element}>"


class ValueType(NamedTuple):
    """A scalar has no shape, and only a quantized tensor has a scheme."""

    shape: Shape | None
    element: str
    scheme: str | None

    @classmethod
    def parse(cls, text: str) -> "ValueType":
        match = re.fullmatch(r"(?:!fpq\.)?tensor<((?:[\d?]+x)*)(\w+)(?:, (.*))?>", text)
        if not match:
            return cls(None, text, None)
        sizes = match[1].replace("?", str(DYNAMIC)).split("x")[:-1]
        return cls(tuple(map(int, sizes)), match[2], match[3])

    @property
    def dtype(self) -> DType:
        if self.element.startswith("ui"):
            return np.dtype(f"uint{self.element[2:]}")
        return ELEMENTS[self.element.replace("index", "i64").removeprefix("s")]
