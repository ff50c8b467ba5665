"""PyTorch's ops in terms of those that torch-mlir lowers well."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch_mlir.extras.fx_decomp_util import get_decomposition_table

# Each round of a selection adds its ops to the graph.
MAX_ROUNDS = 16


def select_top(
    x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Any:
    """`topk` in a round for each result. torch-mlir would bubble-sort on one thread."""
    if not (isinstance(k, int) and 0 < k <= MAX_ROUNDS):
        return NotImplemented
    if not x.is_floating_point() or x.ndim == 0:
        return NotImplemented
    rows = x.movedim(dim, -1)
    keys = (rows if largest else -rows).double()
    # As in PyTorch, NaN is the largest. Infinity is kept for it and for what is taken.
    limit = torch.finfo(torch.float64).max
    keys = keys.clamp(-limit / 2, limit / 2)
    keys = torch.where(rows.isnan(), limit if largest else -limit, keys)
    places, rounds = torch.arange(rows.shape[-1]), []
    for _ in range(k):
        rounds.append(keys.argmax(-1, keepdim=True))
        keys = torch.where(places == rounds[-1], -torch.inf, keys)
    indices = torch.cat(rounds, -1)
    return rows.gather(-1, indices).movedim(-1, dim), indices.movedim(-1, dim)


def scatter(x: Tensor, dim: int, index: Tensor, values: Tensor | float) -> Any:
    """A few elements a row, as a router scatters. torch-mlir's loops are serial."""
    if x.ndim == 0 or index.ndim != x.ndim:
        return NotImplemented
    rows, chosen = x.movedim(dim, -1), index.movedim(dim, -1)
    count, pairs = chosen.shape[-1], zip(rows.shape[:-1], chosen.shape, strict=False)
    if not (isinstance(count, int) and count <= MAX_ROUNDS):
        return NotImplemented
    if not all(statically_known_true(a == b) for a, b in pairs):
        return NotImplemented
    if not isinstance(values, Tensor):
        values = torch.full_like(index, values, dtype=x.dtype)
    given = values[tuple(map(slice, index.shape))].movedim(dim, -1)
    places = torch.arange(rows.shape[-1])
    for at in range(count):
        rows = torch.where(places == chosen[..., at, None], given[..., at, None], rows)
    return rows.movedim(-1, dim)


def gelu(x: Tensor, approximate: str = "none") -> Any:
    """torch-mlir's form with tanh has a constant that is wrong in its fourth digit."""
    if approximate != "tanh":
        return NotImplemented
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    angle = math.sqrt(2 / math.pi) * (wide + 0.044715 * wide * wide * wide)
    return (0.5 * wide * (1 + angle.tanh())).to(x.dtype)


def scan_in_f32(scan: Callable[..., Tensor]) -> Callable[..., Any]:
    """PyTorch keeps a running total in f32, where torch-mlir would round each one."""

    def widened(x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Any:
        dtype = dtype or x.dtype
        if dtype not in (torch.float16, torch.bfloat16):
            return NotImplemented
        return scan(x.to(dtype).float(), dim).to(dtype)

    return widened


def get_decompositions() -> dict[Any, Callable[..., Any]]:
    aten = torch.ops.aten
    return {
        **get_decomposition_table(),
        aten.cumprod.default: scan_in_f32(torch.cumprod),
        aten.cumsum.default: scan_in_f32(torch.cumsum),
        aten.gelu.default: gelu,
        aten.scatter.src: scatter,
        aten.scatter.value: scatter,
        aten.topk.default: select_top,
    }
