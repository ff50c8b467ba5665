"""The order in which a quantized tensor stores its columns.

GPTQ's activation order groups columns that are not neighbours. fpq stores each
group's columns together, so that the groups are ordinary blocks: stored column `j`
is the tensor's column `order[j]`. A product gathers its input in that order.
"""

from typing import Any

import numpy as np

from ._arrays import to_numpy
from ._errors import Error
from ._sealing import seal
from ._types import Array, Shape


def get_order_shape(shape: Shape) -> Shape:
    """Each matrix of a stack has an order of its own."""
    return *shape[:-2], shape[-1]


def make_identity(shape: Shape) -> Array:
    """Returns the order that moves no column."""
    return np.broadcast_to(np.arange(shape[-1], dtype=np.int32), get_order_shape(shape))


def take_order(order: Any, shape: Shape) -> Array:
    """Checks the order of a tensor of this shape, and returns a sealed copy."""
    given = to_numpy(order)
    if len(shape) < 2:
        raise Error(f"an order needs a matrix, but the shape is {shape}")
    if given.shape != get_order_shape(shape) or given.dtype.kind not in "iu":
        raise Error(
            f"expected an order of shape {get_order_shape(shape)} in integers,"
            f" but got {given.shape} in {given.dtype}"
        )
    if not np.array_equal(np.sort(given), make_identity(shape)):
        raise Error(f"the order must name each of the {shape[-1]} columns once")
    return seal(given.astype(np.int32, order="C"))


def restore_columns(stored: Array, order: Array) -> Array:
    """Moves each stored column to its place in the tensor."""
    restored = np.empty_like(stored)
    for matrix in np.ndindex(order.shape[:-1]):
        np.take(stored[matrix], np.argsort(order[matrix]), -1, restored[matrix], "clip")
    return restored
