"""Finds the ops of a graph that read a checkpoint's matrix as it is stored."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import fx

from ....checkpoint import Entry

aten = torch.ops.aten
COPIES = {
    aten.alias.default,
    aten.clone.default,
    aten.detach.default,
    aten.expand.default,
    aten.view.default,
    aten._to_copy.default,
    aten._unsafe_view.default,
}


class Matrix(NamedTuple):
    """The rows of `pieces`, one after another: [..., N, K], unless it is transposed."""

    pieces: tuple[Entry, ...]
    transposed: bool

    def transpose(self) -> "Matrix":
        return Matrix(self.pieces, not self.transposed)


class Product(NamedTuple):
    """`rows @ matrix.T + bias`, where `experts` chooses a matrix for each row."""

    pieces: tuple[Entry, ...]
    rows: fx.Node
    bias: fx.Node | None = None
    experts: fx.Node | None = None


class Lookup(NamedTuple):
    table: Entry
    indices: fx.Node


def get_shape(node: Any) -> tuple[Any, ...]:
    """A dynamic size is given as its expression, which compares with no guard."""
    sizes = node.meta["val"].shape
    return tuple(x.node.expr if isinstance(x, torch.SymInt) else x for x in sizes)


def swaps_last_two(node: fx.Node) -> bool:
    rank, arguments = len(get_shape(node)), list[Any](node.args)
    if node.target == aten.transpose.int:
        return {dim % rank for dim in arguments[1:]} == {rank - 2, rank - 1}
    if node.target == aten.permute.default:
        order = [dim % rank for dim in arguments[1]]
        return order == [*range(rank - 2), rank - 1, rank - 2]
    return node.target == aten.t.default


class Finder:
    def __init__(self, sources: Mapping[fx.Node, object]) -> None:
        self.sources = sources

    def find_matrix(self, node: Any) -> Matrix | None:
        """A single matrix may have been broadcast to a batch."""
        if not isinstance(node.meta.get("val"), torch.Tensor):
            return None
        shape = get_shape(node)
        if len(shape) < 2 or node.meta["val"].dtype != torch.float32:
            return None
        if isinstance(entry := self.sources.get(node), Entry):
            return Matrix((entry,), entry.transposed)
        if node.target == aten.cat.default:
            return self.find_joined(*node.args)
        if swaps_last_two(node):
            matrix = self.find_matrix(node.args[0])
            return matrix and matrix.transpose()
        if node.target not in COPIES or not (matrix := self.find_matrix(node.args[0])):
            return None
        kept = len(matrix.pieces[0].shape)
        return matrix if shape[-kept:] == get_shape(node.args[0])[-kept:] else None

    def find_joined(self, parts: Any, dim: int = 0) -> Matrix | None:
        matrices = [*filter(None, map(self.find_matrix, parts))]
        if len(matrices) < len(parts) or len({m.transposed for m in matrices}) > 1:
            return None
        rank, transposed = len(get_shape(parts[0])), matrices[0].transposed
        if dim % rank != rank - (1 if transposed else 2):
            return None
        return Matrix(tuple(e for m in matrices for e in m.pieces), transposed)

    def find_experts(self, rows: Any, chosen: Any, transposed: bool) -> Product | None:
        """Takes the operands of a `bmm` in which each row has its own matrix."""
        if chosen.target != aten.index.Tensor or len(chosen.args[1]) != 1:
            return None
        matrix, (experts,) = self.find_matrix(chosen.args[0]), chosen.args[1]
        is_row = get_shape(rows)[-2 if transposed else -1] == 1
        if not matrix or matrix.transposed != transposed or not is_row:
            return None
        if len(matrix.pieces[0].shape) != 3 or len(get_shape(experts)) != 1:
            return None
        return Product(matrix.pieces, rows, experts=experts)

    def find_dense(self, rows: Any, right: Any, bias: Any = None) -> Product | None:
        matrix = self.find_matrix(right)
        if not matrix or not matrix.transposed or len(matrix.pieces[0].shape) != 2:
            return None
        return Product(matrix.pieces, rows, bias)

    def match(self, node: fx.Node) -> Product | Lookup | None:
        arguments = list[Any](node.args)
        if node.target == aten.embedding.default:
            table = self.find_matrix(arguments[0])
            if table and len(table.pieces) == 1 and not table.transposed:
                return Lookup(table.pieces[0], arguments[1])
        elif node.target == aten.addmm.default and not node.kwargs:
            bias, rows, right = arguments
            if get_shape(bias) == get_shape(node)[1:]:
                return self.find_dense(rows, right, bias)
        elif node.target in (aten.mm.default, aten.bmm.default):
            left, right = arguments
            return (
                self.find_dense(left, right)
                or self.find_experts(left, right, transposed=True)
                or self.find_experts(right, left, transposed=False)
            )
        return None
