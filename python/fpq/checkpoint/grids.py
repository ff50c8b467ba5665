"""Weights that are stored as an array of codes and a grid of scales.

Producers agree on the codes. They differ in the size of a block, in the rank that
they give the grid, and in which axis of a stack of experts comes last.
"""

import dataclasses
import math
import re

import numpy as np

from .._bits import pack_codes, unpack_codes
from .._scheme import Scheme
from .._sealing import seal
from .._tensor import QuantizedTensor
from .._types import BYTE, F32, FLOATS, NARROW, Array, Shape, swap_matrix
from .entries import Arrays, Entry, assemble
from .files import Stored

#: The rows and columns that share a scale. None stands for all of them.
Block = tuple[int | None, int | None]
MATRIX: Block = None, None
ROW: Block = 1, None
E2M1 = "f4E2M1FN"
STACK = re.compile(r"experts\.(gate_up|up|down)_proj$")
SCALE_TYPES = FLOATS | {BYTE: "f8E8M0FNU", NARROW["f8E8M0FNU"]: "f8E8M0FNU"}


def swap_axes(array: Array) -> Array:
    return np.ascontiguousarray(array.swapaxes(-1, -2))


def spell_block(block: Block) -> str:
    sizes = block[1:] if block[0] == 1 else block
    return f"block = [{', '.join(str(size or '*') for size in sizes)}]"


def get_grid(shape: Shape, block: Block) -> Shape:
    """Returns how many blocks there are along each axis. A last one may be short."""
    counts = (
        -(-length // size) if size else 1
        for length, size in zip(shape[-2:], block, strict=True)
    )
    return *shape[:-2], *counts


def fits(scales: Stored, shape: Shape, block: Block) -> bool:
    """Returns whether scales fit the blocks, up to unit axes and shared experts."""
    grid = get_grid(shape, block)
    if block == MATRIX and math.prod(scales.shape) == 1:
        return True
    if len(scales.shape) == len(grid):
        return scales.shape == grid
    return [n for n in scales.shape if n != 1] == [n for n in grid if n != 1]


def verify_rank(codes: Stored) -> None:
    if len(codes.shape) not in (2, 3):
        raise codes.complain(
            f"has the shape {codes.shape}, where a matrix or a stack of them would fit"
        )


def verify_all_scaled(arrays: Arrays) -> None:
    """Refuses a stack with no scales, whose codes would pass for its values."""
    for name, stored in arrays.left.items():
        if STACK.search(name) and stored.dtype.itemsize == 1:
            raise stored.complain("is quantized, but its scales are missing")


def describe(
    codes: Stored,
    element: str,
    scales: Stored,
    block: Block,
    global_scale: Stored | None = None,
    *,
    packed_in_columns: bool = False,
) -> Entry:
    """Describes the tensor whose rows the codes are packed along.

    Those are the stored rows, unless both arrays are `packed_in_columns`.
    """
    shape = swap_matrix(codes.shape) if packed_in_columns else codes.shape
    if element == E2M1:
        shape = *shape[:-1], 2 * shape[-1]
    stored_shape = swap_matrix(shape) if packed_in_columns else shape
    stored_block = (block[1], block[0]) if packed_in_columns else block
    grid = get_grid(stored_shape, stored_block)
    if not fits(scales, stored_shape, stored_block):
        raise scales.complain(
            f"has the shape {scales.shape}, where {grid} would fit {spell_block(block)}"
        )

    stored = [codes, scales]
    if global_scale:
        scales.expect(dtypes=(NARROW["f8E4M3FN"],))
        scale = "f8E4M3FN, global = f32"
        if math.prod(global_scale.shape) != 1:
            global_scale.expect(shape[:-2], (*shape[:-2], 1, 1))
            scale += " per_matrix"
        stored.append(global_scale.expect(dtypes=(F32,)))
    else:
        scale = SCALE_TYPES[scales.expect(dtypes=tuple(SCALE_TYPES)).dtype]
    with codes.blamed():
        scheme = Scheme(f"<{element}, {spell_block(block)}, scale = {scale}>")
        scale_dtype = scheme.get_parts(shape)[1].dtype

    def convert(data: Array, values: Array, *others: Array) -> list[Array]:
        values = values.view(scale_dtype)
        if values.size == math.prod(grid):
            values = values.reshape(grid)
        else:
            values = np.tile(values.reshape(()), grid)
        if packed_in_columns:
            data, values = swap_axes(data), swap_axes(values)
        return [data, values, *others]

    return assemble(codes.name, scheme, shape, stored, convert)


def transpose(entry: Entry) -> Entry:
    """Swaps the last two axes of what `describe` gave. Each code keeps its scale."""
    assert entry.scheme
    rows, columns = (1, *entry.scheme.block)[-2:]
    scheme = entry.scheme.with_blocks(block=(columns, rows))
    shape, bits = swap_matrix(entry.shape), scheme.element_bits

    def read() -> QuantizedTensor:
        data, scales, *others = entry.read().parts
        packed = np.empty(scheme.get_parts(shape)[0].shape, BYTE)
        # Codes take a byte each while they move, so they go a matrix at a time.
        for index in np.ndindex(shape[:-2]):
            codes = unpack_codes(data[index], bits, entry.shape[-1])
            packed[index] = pack_codes(swap_axes(codes), bits, packed.shape[-1])
        return QuantizedTensor(
            scheme, shape, [seal(packed), seal(swap_axes(scales)), *others]
        )

    return dataclasses.replace(entry, scheme=scheme, shape=shape, read=read)


def take_input_scale(arrays: Arrays, name: str, codes: Stored) -> float | None:
    """Returns one input scale for all experts: the one that clips no input."""
    stored = arrays.left.get(name)
    if not stored or len(codes.shape) == 2 or math.prod(stored.shape) <= 1:
        return arrays.take_number(name)
    experts = codes.shape[0]
    scales = arrays.take(name, codes).expect((experts,), (experts, 1)).read()
    widest = float(scales.max())
    if not 0 < widest < math.inf:
        raise stored.complain(f"must hold positive scales, but has {widest}")
    return widest
