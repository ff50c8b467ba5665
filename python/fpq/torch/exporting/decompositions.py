"""PyTorch's ops in terms of those that torch-mlir lowers well."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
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


def gelu(x: Tensor, approximate: str = "none") -> Any:
    """torch-mlir's form with tanh has a constant that is wrong in its fourth digit."""
    if approximate != "tanh":
        return NotImplemented
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    angle = math.sqrt(2 / math.pi) * (wide + 0.044715 * wide * wide * wide)
    return (0.5 * wide * (1 + angle.tanh())).to(x.dtype)


def get_decompositions() -> dict[Any, Callable[..., Any]]:
    aten = torch.ops.aten
    return {
        **get_decomposition_table(),
        aten.gelu.default: gelu,
        aten.topk.default: select_top,
    }
