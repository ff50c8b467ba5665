"""Supplies the weights of a module that only names them."""

import re
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]


def find_shapes(text: str) -> dict[str, tuple[int, ...]]:
    """Returns the shape of each float resource in `text`."""
    pattern = r'dense_resource<"?([^>"]+)"?> : tensor<([0-9x]+)x(?:f32|bf16)>'
    return {
        name: tuple(map(int, shape.split("x")))
        for name, shape in re.findall(pattern, text)
    }


def attach(text: str, weights: Mapping[str, Array]) -> str:
    # A blob starts with its alignment.
    blobs = ",\n".join(
        f'{name}: "0x04000000{array.tobytes().hex()}"'
        for name, array in weights.items()
    )
    return f"{text}\n{{-# dialect_resources: {{ builtin: {{\n{blobs}\n}} }} #-}}\n"
