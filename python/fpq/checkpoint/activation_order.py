"""Reads a `g_idx`, which gives the group of each column, as an order of columns."""

import dataclasses
import functools
import re

import numpy as np

from .._bits import pack_codes, unpack_codes
from .._order import make_identity
from .._sealing import seal
from .._tensor import QuantizedTensor
from .._types import ELEMENTS, Array
from .entries import Entry
from .files import Stored

EXPERT_NUMBER = re.compile(r"(?<=experts\.)\d+\.")
# Codes take a byte each while they move, so they go this many rows at a time.
ROWS_AT_ONCE = 256


def find_order(g_idx: Stored, group_size: int) -> Array | None:
    """Returns the columns sorted by their groups, or None if they already are."""
    groups = g_idx.read()
    in_order = np.arange(groups.size) // group_size
    # In compressed-tensors, -1 stands for no order of its own.
    if (groups == -1).all() or np.array_equal(groups, in_order):
        return None
    order = np.argsort(groups, kind="stable")
    if not np.array_equal(groups[order], in_order):
        raise g_idx.complain(
            f"does not put {group_size} columns in each of the groups 0 to"
            f" {in_order[-1]}, of which only the last may be short"
        )
    return order


def sort_columns(q: QuantizedTensor, order: Array) -> QuantizedTensor:
    """Moves the codes of a matrix into the blocks that hold their scales."""
    data, *others = q.parts
    bits, moved = q.scheme.element_bits, np.empty(data.shape, data.dtype)
    for start in range(0, len(data), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        codes = np.take(unpack_codes(data[rows], bits, q.shape[-1]), order, -1)
        moved[rows] = pack_codes(codes, bits, data.shape[-1])
    return QuantizedTensor(q.scheme, q.shape, [seal(moved), *others], order)


def apply(entry: Entry, g_idx: Stored, is_expected: bool) -> Entry:
    """Gives the entry the order of `g_idx`, if that moves any column.

    A file on the hub is not read ahead, so there `is_expected` decides.
    """
    assert entry.scheme
    g_idx.expect(entry.shape[-1:], dtypes=(ELEMENTS["i32"], ELEMENTS["i64"]))
    group_size = entry.scheme.block[-1] or entry.shape[-1]
    if g_idx.file.is_remote:
        is_reordered = is_expected and group_size < entry.shape[-1]
    else:
        is_reordered = find_order(g_idx, group_size) is not None

    def read() -> QuantizedTensor:
        q: QuantizedTensor = entry.read()
        if (order := find_order(g_idx, group_size)) is None:
            return q.with_order(make_identity(q.shape)) if is_reordered else q
        if not is_reordered:
            raise g_idx.complain(
                "reorders the columns, though the configuration says that it does not;"
                " download the checkpoint to read it"
            )
        return sort_columns(q, order)

    nbytes = entry.nbytes + g_idx.nbytes
    return dataclasses.replace(entry, nbytes=nbytes, read=read, reordered=is_reordered)


def read_in_order(entry: Entry) -> QuantizedTensor:
    q: QuantizedTensor = entry.read()
    return q.with_order(make_identity(q.shape))


def align_experts(entries: list[Entry]) -> list[Entry]:
    """Gives an order to every expert of a stack in which one has it.

    An expert that saw no calibration data keeps its columns in place, but a stack is
    bound to arrays that all of its members have.
    """
    stacks = {EXPERT_NUMBER.sub("", e.name) for e in entries if e.reordered}
    return [
        dataclasses.replace(e, read=functools.partial(read_in_order, e), reordered=True)
        if e.scheme and not e.reordered and EXPERT_NUMBER.sub("", e.name) in stacks
        else e
        for e in entries
    ]
