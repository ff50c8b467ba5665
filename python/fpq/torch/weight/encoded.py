"""The quantized contents of a weight, and the views that can be taken of them."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..._types import Array, Shape, swap_matrix
from . import rows
from .matrix import Matrix

# Each piece of a weight takes a call of a kernel.
MAX_PIECES = 8


class View(NamedTuple):
    """The elements that a tensor shows of a contiguous one, as in `as_strided`."""

    size: Shape
    stride: Shape
    offset: int = 0

    @classmethod
    def whole(cls, size: Sequence[int]) -> "View":
        stride = (math.prod(size[axis + 1 :]) for axis in range(len(size)))
        return cls(tuple(size), tuple(stride))

    @classmethod
    def of(cls, tensor: Tensor) -> "View":
        return cls(tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()))

    @property
    def is_contiguous(self) -> bool:
        strides = zip(self.size, self.stride, View.whole(self.size).stride, strict=True)
        return all(size == 1 or actual == wanted for size, actual, wanted in strides)

    def transpose(self) -> "View":
        return View(swap_matrix(self.size), swap_matrix(self.stride), self.offset)


class Slot(NamedTuple):
    """Stands for a tensor in the skeleton of an `Encoded`."""

    shape: Shape
    dtype: torch.dtype

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


@dataclasses.dataclass(frozen=True)
class Encoded:
    """The rows of `pieces`, one after another, and perhaps transposed.

    There are several pieces where a model fuses layers that have scales of their
    own, such as the gate and up projections of experts.
    """

    pieces: tuple[Matrix, ...]
    #: Whether the floats that it stands for are [..., K, N].
    transposed: bool = False

    @functools.cached_property
    def row_shape(self) -> Shape:
        """The shape as [..., N, K]."""
        *experts, _, length = self.pieces[0].shape
        return (*experts, sum(piece.shape[-2] for piece in self.pieces), length)

    @functools.cached_property
    def whole(self) -> View:
        shape = self.row_shape
        return View.whole(swap_matrix(shape) if self.transposed else shape)

    def map(self, function: Callable[[Any], Any]) -> "Encoded":
        pieces = tuple(piece.map(function) for piece in self.pieces)
        return Encoded(pieces, self.transposed)

    @functools.cached_property
    def tensors(self) -> list[Tensor]:
        found: list[Tensor] = []
        self.map(found.append)
        return found

    @functools.cached_property
    def skeleton(self) -> "Encoded":
        """All but the values, which can be compared and hashed."""
        return self.map(lambda tensor: Slot(tuple(tensor.shape), tensor.dtype))

    def fill(self, tensors: Sequence[Tensor]) -> "Encoded":
        """The inverse of `skeleton` and `tensors`."""
        left = iter(tensors)
        return self.map(lambda _: next(left))

    @property
    def is_traced(self) -> bool:
        """Whether its tensors are a tracer's, which have no values."""
        return type(self.pieces[0].parts[0]) is not Tensor

    def to_plain(self) -> "Encoded":
        return Encoded(tuple(map(Matrix.to_plain, self.pieces)), self.transposed)

    def pack(self, dtype: torch.dtype, device: torch.device) -> "Encoded":
        pieces = tuple(piece.pack(dtype, device) for piece in self.pieces)
        return Encoded(pieces, self.transposed)

    def decode(self, dtype: torch.dtype) -> Tensor:
        values = concatenate([piece.decode(dtype) for piece in self.pieces], -2)
        return values.mT.contiguous() if self.transposed else values

    def multiply(self, x: Tensor, bias: Tensor | None, sizes: Tensor | None) -> Tensor:
        if len(self.pieces) == 1:
            return self.pieces[0].multiply(x, bias, sizes)
        counts = [piece.shape[-2] for piece in self.pieces]
        biases = [None] * len(counts) if bias is None else bias.split(counts)
        pairs = zip(self.pieces, biases, strict=True)
        return torch.cat([piece.multiply(x, each, sizes) for piece, each in pairs], -1)

    def find_rows(self, view: View) -> Array | None:
        """Returns the index of each row, if the view's last axis is a whole row."""
        *_, count, length = self.row_shape
        step = count if self.transposed else 1
        if view.size[-1:] != (length,) or view.stride[-1] != step or 0 in view.size:
            return None
        starts = np.array(view.offset)
        for size, stride in zip(view.size[:-1], view.stride, strict=False):
            starts = np.add.outer(starts, np.arange(size) * stride)
        if (starts // step % length).any():
            return None
        found: Array = starts // (step * length) * step + starts % step
        return found

    def take_rows(self, indices: Array) -> tuple[Matrix, ...] | None:
        counts = np.array([piece.shape[-2] for piece in self.pieces])
        ends = counts.cumsum()
        experts, indices = np.divmod(indices, ends[-1])
        owners = ends.searchsorted(indices, "right")
        pattern = owners.reshape(-1, owners.shape[-1])[0]
        cuts = [0, *(np.flatnonzero(np.diff(pattern)) + 1), len(pattern)]
        if (owners != pattern).any() or len(cuts) - 1 > MAX_PIECES:
            return None
        local = experts * counts[owners] + indices - (ends - counts)[owners]
        taken = [
            rows.take(self.pieces[pattern[start]], local[..., start:stop])
            for start, stop in itertools.pairwise(cuts)
        ]
        return tuple(filter(None, taken)) if all(taken) else None

    def take(self, view: View) -> "Encoded | None":
        """Returns a view's elements in their order, if they are whole rows."""
        if view == self.whole:
            return self
        if len(view.size) < 2 or self.is_traced:
            return None
        indices, transposed = self.find_rows(view), False
        if indices is None and len(view.size) <= 3:
            indices, transposed = self.find_rows(view.transpose()), True
        if indices is None:
            return None
        if indices.ndim > 2:
            indices = indices.reshape(*indices.shape[: len(self.row_shape) - 2], -1)
        pieces = self.take_rows(indices)
        return Encoded(pieces, transposed) if pieces else None


def concatenate(tensors: list[Tensor], axis: int) -> Tensor:
    return torch.cat(tensors, axis) if len(tensors) > 1 else tensors[0]


def join(contents: Sequence[Encoded], axis: int) -> Encoded | None:
    """As `torch.cat`, along the axis that counts the rows of a matrix."""
    first = contents[0]
    rank = len(first.row_shape)
    kinds = {(e.transposed, e.row_shape[:-2], e.row_shape[-1]) for e in contents}
    if len(kinds) > 1 or axis % rank != rank - (1 if first.transposed else 2):
        return None
    pieces: list[Matrix] = []
    for piece in (piece for each in contents for piece in each.pieces):
        if pieces and (joined := rows.join(pieces[-1], piece)):
            pieces[-1] = joined
        else:
            pieces.append(piece.to_plain())
    return Encoded(tuple(pieces), first.transposed)


def stack(contents: Sequence[Encoded], axis: int) -> Encoded | None:
    """As `torch.stack`, of matrices into experts."""
    kinds = {(each.transposed, len(each.pieces)) for each in contents}
    if axis not in (0, -3) or len(kinds) > 1:
        return None
    groups = zip(*(each.pieces for each in contents), strict=True)
    pieces = [*map(rows.stack_experts, groups)]
    if not all(pieces):
        return None
    return Encoded(tuple(filter(None, pieces)), contents[0].transposed)
