"""Chooses one matrix's scales and codes for the inputs that it will see.

For an error E in the weight, the model loses about `trace(F E H E.T)`, where H is the
second moment of the layer's inputs and F that of the gradients at its outputs. GPTQ
(Frantar et al., 2022) rounds a column at a time, and moves the columns that are still
floats to make up for its error under H. Groups of rows do the same under F, as in
YAQA (Tseng et al., 2025).
"""

from typing import NamedTuple

import torch
from torch import Tensor

from .grid import Grid, Rounded, Table

# Errors reach later runs of columns by a matmul. A block that fits one run has its
# scale chosen as it is rounded.
MAX_RUN = 128
# Each group of rows takes a pass over the columns, and more groups gain little.
ROW_GROUPS = 8


def search_scales(w: Tensor, grid: Grid, importance: Tensor) -> Tensor:
    """Returns each block's scale of least error, with the columns so weighted."""
    candidates = grid.list_candidates(grid.split(w).abs().amax(2))
    errors = [
        grid.split((grid.decode(grid.round(w, scales)) - w).square() * importance).sum(
            2
        )
        for scales in candidates
    ]
    return candidates.gather(0, torch.stack(errors).argmin(0, keepdim=True))[0]


class Feedback(NamedTuple):
    """A positive definite matrix, reordered, as `shares @ costs.diag() @ shares.T`."""

    order: Tensor
    #: Unit upper triangular: how much of error i the later place j makes up for.
    shares: Tensor
    #: What each place's error costs, once the later ones have made up for it.
    costs: Tensor

    @classmethod
    def create(cls, matrix: Tensor, order: Tensor) -> "Feedback":
        backwards = order.flip(0)
        factor = torch.linalg.cholesky(matrix[backwards[:, None], backwards].double())
        pivots = factor.diagonal().clone()
        costs = (pivots / pivots.max()).square()
        return cls(order, factor.div_(pivots).float().flip(0, 1), costs.float().flip(0))


class ColumnRun(NamedTuple):
    """Columns of one block, which are neighbours in the order of rounding."""

    block: int
    places: slice


def plan_columns(hessian: Tensor, block: int) -> tuple[Feedback, list[ColumnRun]]:
    """The weightiest blocks go first, and in each block the weightiest columns."""
    energies = hessian.diagonal().cpu().split(block)
    blocks = sorted(range(len(energies)), key=lambda i: -energies[i].mean().item())
    order: list[int] = []
    runs = []
    for index in blocks:
        columns = index * block + energies[index].argsort(descending=True, stable=True)
        for piece in columns.split(MAX_RUN):
            runs.append(ColumnRun(index, slice(len(order), len(order) + len(piece))))
            order += piece.tolist()
    return Feedback.create(hessian, torch.tensor(order, device=hessian.device)), runs


def round_run(wanted: Tensor, original: Tensor, shares: Tensor, table: Table) -> Tensor:
    """Rounds the columns `wanted`, [run, rows], in turn, and returns their indices.

    Each first takes its share of how far the earlier ones ended from `original`, and
    `wanted` is left holding the values that were rounded.
    """
    errors = torch.zeros_like(wanted)
    indices = torch.empty_like(wanted, dtype=torch.int64)
    by_row = errors.T
    steps = zip(wanted, original, shares.T.contiguous(), errors, indices, strict=True)
    for column, start, share, error, index in steps:
        torch.bucketize(column.addmv_(by_row, share), table.midpoints, out=index)
        torch.sub(start, table.values.take(index), out=error)
    return indices


def round_columns(
    w: Tensor,
    grid: Grid,
    feedback: Feedback,
    runs: list[ColumnRun],
    given: Tensor | None,
) -> Rounded:
    """Without `given` scales, it rounds each block under every candidate scale at once.

    The scale that wins is then the best for the values that are really rounded, which
    feedback has moved away from the original ones.
    """
    original = w.T[feedback.order]
    errors = torch.empty_like(original)
    elements = torch.empty_like(original, dtype=torch.int64)
    scales = elements.new_empty(-(-grid.length // grid.block), len(w))
    rows = torch.arange(len(w), device=w.device)
    for block, run in runs:
        earlier = slice(run.start)
        moved = original[run].addmm(feedback.shares[earlier, run].T, errors[earlier])
        if given is None:
            candidates = grid.list_candidates(moved.abs().amax(0))
        else:
            candidates = given[None, :, block]
        factors = grid.scales.values[candidates]
        wanted = moved[:, None] / factors
        indices = round_run(
            wanted.view(len(moved), -1),
            (original[run, None] / factors).view(len(moved), -1),
            feedback.shares[run, run],
            grid.elements,
        ).view_as(wanted)
        misses = (wanted - grid.elements.values.take(indices)) * factors
        best = (
            (feedback.costs[run] @ misses.square().flatten(1))
            .view_as(factors)
            .argmin(0)
        )
        elements[run], scales[block] = indices[:, best, rows], candidates[best, rows]
        values = grid.elements.values[elements[run]] * factors[best, rows]
        errors[run] = original[run] - values
    return Rounded(elements[feedback.order.argsort()].T, scales.T)


def round_with_feedback(
    w: Tensor,
    grid: Grid,
    hessian: Tensor,
    fisher: Tensor | None = None,
    scales: Tensor | None = None,
) -> Rounded:
    """Rounds `w` for H and F, both positive definite, and chooses missing scales."""
    columns, runs = plan_columns(hessian, grid.block)
    if scales is None and grid.block > MAX_RUN:
        scales = search_scales(w, grid, hessian.diagonal().float())
    if fisher is None:
        return round_columns(w, grid, columns, runs, scales)

    order = fisher.diagonal().argsort(descending=True, stable=True)
    shares, original = Feedback.create(fisher, order).shares, w[order]
    errors, groups, size = torch.empty_like(original), [], -(-len(w) // ROW_GROUPS)
    for first in range(0, len(w), size):
        rows = slice(first, first + size)
        moves = torch.linalg.solve_triangular(
            shares[rows, rows].T, shares[:first, rows].T @ errors[:first], upper=False
        )
        given = None if scales is None else scales[order[rows]]
        groups.append(round_columns(original[rows] + moves, grid, columns, runs, given))
        errors[rows] = original[rows] - grid.decode(groups[-1])
    places = order.argsort()
    return Rounded(*(torch.cat(parts)[places] for parts in zip(*groups, strict=True)))
