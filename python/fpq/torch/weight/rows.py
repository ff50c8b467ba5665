"""Takes, joins and stacks the rows of matrices, and changes no value.

Transformers rearranges weights so, between a checkpoint and its model. Each
function returns None where the result has no scheme.
"""

from collections.abc import Sequence

import numpy as np

from ..._activations import choose_widest
from ..._native import Span
from ..._scheme import Scheme
from ..._sealing import seal
from ..._tensor import QuantizedTensor, stack
from ..._types import Array
from .matrix import Matrix


def get_block_rows(scheme: Scheme) -> int | None:
    """Returns how many rows share a scale. None is all those of a matrix."""
    return (1, 1, *scheme.block)[-2]


def take_rows(q: QuantizedTensor, rows: Array) -> QuantizedTensor | None:
    """Takes `rows`, [N] or [E, N], which count the rows of all matrices in `q`."""
    scheme, count = q.scheme, q.shape[-2]
    experts, rows = np.divmod(rows, count)
    if len(scheme.block) > 2 or scheme.nested:
        return None
    data, *grids = (p.reshape(-1, *p.shape[-2:]) for p in q.parts[: count_grids(q)])
    height = get_block_rows(scheme)
    blocks = rows // (height or count)
    grids = [grid[experts, blocks] for grid in grids]

    # Tiles stay whole if they can. Otherwise each row gets a copy of its scales.
    step = height or rows.shape[-1]
    firsts = np.arange(rows.shape[-1]) // step * step
    if all((each == each[..., firsts]).all() for each in (experts, blocks)):
        grids = [grid[..., ::step, :] for grid in grids]
    else:
        scheme = scheme.with_blocks(block=scheme.block[-1:])

    parts = [data[experts, rows], *grids, *q.parts[count_grids(q) :]]
    mixes_experts = (experts != experts[..., :1]).any()
    if mixes_experts and (scheme.per_matrix or q.order is not None):
        return None
    if scheme.per_matrix:
        parts[-1] = np.asarray(parts[-1].reshape(-1)[experts[..., 0]])
        if rows.ndim == 1:
            scheme = scheme.with_global(span=Span.TENSOR)
    order = None
    if q.order is not None:
        order = q.order.reshape(-1, q.shape[-1])[experts[..., 0]]
    return QuantizedTensor(scheme, (*rows.shape, q.shape[-1]), parts, order)


def count_grids(q: QuantizedTensor) -> int:
    """Returns how many of the first parts have a row for each row, or block of rows."""
    return len(q.parts) - bool(q.scheme.outer)


def take(matrix: Matrix, rows: Array) -> Matrix | None:
    if rows.shape == matrix.shape[:-1] and np.array_equal(
        rows.ravel(), range(rows.size)
    ):
        return matrix
    if matrix.is_refined and rows.ndim > 1:
        return None
    if not (q := take_rows(matrix.unpack(decodes_nested=True), rows)):
        return None
    return Matrix.create(
        q,
        matrix.activations,
        hadamard=matrix.hadamard,
        smoothing=None if matrix.smoothing is None else matrix.smoothing.cpu(),
        down=matrix.down and matrix.down.to_plain(),
        up=matrix.up and take(matrix.up.to_plain(), rows),
    )


def are_alike(matrices: Sequence[Matrix]) -> bool:
    """Returns whether one kernel could serve them all, given one static scale."""
    kinds = {
        (
            each.scheme,
            each.hadamard,
            each.activations and (each.activations.scheme, each.activations.scale_rule),
            each.scale is None,
        )
        for each in matrices
    }
    return len(kinds) == 1 and not any(each.is_refined for each in matrices)


def have_one_order(a: QuantizedTensor, b: QuantizedTensor) -> bool:
    if a.order is None or b.order is None:
        return a.order is b.order
    return np.array_equal(a.order, b.order)


def join(first: Matrix, second: Matrix) -> Matrix | None:
    """Returns the rows of `first` and then those of `second`, as one matrix."""
    scheme, height = first.scheme, get_block_rows(first.scheme)
    if (
        not are_alike([first, second])
        or first.activations != second.activations
        or scheme.nested
        or len(scheme.block) > 2
        or first.shape[-2] % (height or 1)
    ):
        return None
    a, b = first.unpack(), second.unpack()
    if not have_one_order(a, b):
        return None
    cut = count_grids(a) if height else 1
    shared = zip(a.parts[cut:], b.parts[cut:], strict=True)
    if any(x.tobytes() != y.tobytes() for x, y in shared):
        return None
    pairs = zip(a.parts[:cut], b.parts[:cut], strict=True)
    parts = [*(seal(np.concatenate(pair, -2)) for pair in pairs), *a.parts[cut:]]
    shape = *a.shape[:-2], a.shape[-2] + b.shape[-2], a.shape[-1]
    q = QuantizedTensor(scheme, shape, parts, a.order)
    return Matrix.create(q, first.activations, hadamard=first.hadamard)


def stack_experts(matrices: Sequence[Matrix]) -> Matrix | None:
    shapes = {each.shape for each in matrices}
    if not are_alike(matrices) or len(shapes) > 1 or len(shapes.pop()) != 2:
        return None
    tensors = [each.unpack(decodes_nested=True) for each in matrices]
    if tensors[0].scheme.nested:
        return None
    how = choose_widest(each.activations for each in matrices)
    return Matrix.create(stack(tensors), how, hadamard=matrices[0].hadamard)
