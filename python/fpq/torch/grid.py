"""The values that a scheme can store, as tables that calibration searches.

A weight is then a pair of indices for each element, one into each table. So rounding
is a few tensor operations that run on any device, and are the same for every scheme.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from .._errors import Error
from .._scheme import Level, Scheme, build_scheme
from .._tensor import QuantizedTensor, get_dtype, quantize
from .._types import BF16, BYTE, F32, Array

# The scales to try for a block, as multiples of the one that just covers it. The steps
# are as fine as E4M3's, and the larger ones leave E2M1's coarse top values unused.
SCALE_FACTORS = tuple(0.8 * 1.065**step for step in range(13))
# These snap to the power of two below that scale, and to the one above it.
POWER_OF_TWO_FACTORS = 0.75, 1.5
# A weight that is divided by a smaller scale could overflow.
MIN_SCALE = 1e-30


def takes(scheme: Scheme) -> bool:
    """Returns whether a weight in `scheme` is an element times one scale of its row."""
    return not (
        len(scheme.block) != 1
        or scheme.has_zero_points
        or scheme.has_offsets
        or scheme.super_block
        or scheme.nested
        or scheme.element == "!fpq.af4"
    )


def verify(scheme: Scheme) -> None:
    if not takes(scheme):
        raise Error(
            "calibrated rounding takes plain scales along rows, as in mxfp4,"
            f" nvfp4, nf4 or int4, but not {scheme}"
        )


class Table(NamedTuple):
    """Distinct values in ascending order, and the code that stores each."""

    values: Tensor
    midpoints: Tensor
    codes: Array

    @classmethod
    def create(cls, codes: Array, values: Array, device: torch.device) -> "Table":
        distinct, places = np.unique(values, return_index=True)
        table = torch.tensor(distinct, device=device)
        return cls(table, table[:-1] / 2 + table[1:] / 2, codes[places])

    def find(self, x: Tensor) -> Tensor:
        """Returns the index of the value that is nearest to each of `x`."""
        return torch.bucketize(x.contiguous(), self.midpoints)

    def encode(self, indices: Tensor) -> Array:
        codes: Array = self.codes[indices.cpu().numpy()]
        return codes


def list_scale_codes(scheme: Scheme) -> Array:
    """Of f32 scales it lists those that bf16 holds, which are fine enough to search."""
    dtype = get_dtype(scheme.scale)
    if dtype.itemsize == 1:
        return np.arange(256, dtype=BYTE).view(dtype)
    codes = np.arange(2**16, dtype=np.uint16)
    return codes.view(BF16).astype(F32) if dtype == F32 else codes.view(dtype)


def has_signed_scales(scheme: Scheme) -> bool:
    """Returns whether its own rule mirrors a lopsided table, so loaders allow it."""
    scales = quantize(np.array([[1], [-1]], F32), scheme).scales
    return scales is not None and bool((scales.astype(F32) < 0).any())


class Rounded(NamedTuple):
    """Indices into a grid's tables, of shape [N, K] and [N, blocks]."""

    elements: Tensor
    scales: Tensor


class Grid:
    """The tables for the scheme, row length and global scale of a given matrix."""

    def __init__(self, like: QuantizedTensor, device: torch.device) -> None:
        self.scheme, self.outer = like.scheme, like.parts[2:]
        self.length = like.shape[1]
        self.block = min(self.scheme.block[0] or self.length, self.length)
        is_coarse = self.scheme.scale == "f8E8M0FNU"
        factors = POWER_OF_TWO_FACTORS if is_coarse else SCALE_FACTORS
        self.factors = torch.tensor(factors, device=device)
        if is_signed := has_signed_scales(self.scheme):
            self.factors = torch.cat([self.factors, -self.factors])

        codes = np.arange(2**self.scheme.element_bits, dtype=BYTE)
        unscaled = build_scheme(self.scheme.element, Level("f32", [None]))
        values = QuantizedTensor.from_codes(
            unscaled, codes[None], np.ones((1, 1), F32)
        ).dequantize()[0]
        is_finite = np.isfinite(values)
        self.elements = Table.create(codes[is_finite], values[is_finite], device)
        self.largest = float(abs(values[is_finite]).max())

        codes = list_scale_codes(self.scheme)
        values = self.decode_scales(codes[None])[0]
        sizes = np.nan_to_num(abs(values) if is_signed else values, posinf=0)
        is_usable = sizes >= min(MIN_SCALE, sizes.max())
        self.scales = Table.create(codes[is_usable], values[is_usable], device)

    def decode_scales(self, codes: Array) -> Array:
        """Returns the whole factor of each block, with any global scale in it."""
        index = self.elements.values.abs().argmax()
        elements = np.broadcast_to(self.elements.encode(index), codes.shape)
        scheme = self.scheme.with_blocks(block=[1])
        q = QuantizedTensor.from_codes(scheme, elements, codes, *self.outer)
        with np.errstate(invalid="ignore"):
            factors: Array = q.dequantize() / self.elements.values[index].item()
        return factors

    def find_scales(self, q: QuantizedTensor) -> Tensor:
        """Returns the indices of the scales of `q`."""
        factors = self.decode_scales(q.parts[1])
        return self.scales.find(self.factors.new_tensor(factors))

    def list_candidates(self, amax: Tensor) -> Tensor:
        """Returns the scales to try for blocks, along a new first dimension."""
        factors = self.factors.view(-1, *[1] * amax.ndim)
        return self.scales.find(factors * (amax / self.largest))

    def split(self, w: Tensor) -> Tensor:
        """Returns [..., K] as [..., blocks, block]. Zeros fill a partial block."""
        if padding := -self.length % self.block:
            w = nn.functional.pad(w, (0, padding))
        return torch.unflatten(w, -1, (-1, self.block))

    def join(self, blocks: Tensor) -> Tensor:
        return blocks.flatten(-2)[..., : self.length]

    def round(self, w: Tensor, scales: Tensor) -> Rounded:
        """Rounds to nearest, under the given scales."""
        units = self.split(w) / self.scales.values[scales][..., None]
        return Rounded(self.elements.find(self.join(units)), scales)

    def decode(self, rounded: Rounded) -> Tensor:
        units = self.split(self.elements.values[rounded.elements])
        return self.join(units * self.scales.values[rounded.scales][..., None])

    def encode(self, rounded: Rounded) -> QuantizedTensor:
        return QuantizedTensor.from_codes(
            self.scheme,
            self.elements.encode(rounded.elements),
            self.scales.encode(rounded.scales),
            *self.outer,
        )
