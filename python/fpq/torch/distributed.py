"""Shards quantized matrices across processes, for tensor parallelism.

The shards hold exactly the codes and scales that the unsharded matrix would have.
"""

import math
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from .._arrays import get_torch_host, to_numpy
from .._errors import Error
from .._scheme import Scheme
from .._sealing import seal
from .._tensor import QuantizedTensor, quantize
from .._types import BYTE, F32, Array
from .weight import Weight

__all__ = [
    "ColumnParallelLinear",
    "RowParallelLinear",
    "all_gather",
    "find_range",
    "quantize_shard",
    "shard",
]

Group = Any


def get_block(scheme: Scheme, dim: int) -> int | None:
    if scheme.nested or len(scheme.block) > 2:
        raise Error(f"the scales of {scheme} run across rows, so it cannot be sharded")
    return (1, 1, *scheme.block)[dim - 2]


def find_range(scheme: Scheme, size: int, dim: int, group: Group = None) -> slice:
    """Returns the `slice` of a dimension that belongs to this process.

    Shards begin on block boundaries and on byte boundaries.

    Args:
        scheme: The matrix's `fpq.Scheme`.
        size: The size of the whole matrix along `dim`.
        dim: 0 to split the rows, or 1 to split the columns.
        group: The process group, by default all processes.
    """
    whole_bytes = 8 // math.gcd(scheme.element_bits, 8) if dim else 1
    super_block = scheme.super_block if dim else None
    granule = math.lcm(super_block or get_block(scheme, dim) or 1, whole_bytes)
    count = -(-size // granule)
    rank = dist.get_rank(group)
    world = dist.get_world_size(group)
    if count < world:
        raise Error(
            f"{size} elements in runs of {granule} are too few for {world} processes"
        )
    start, stop = (min(count * r // world * granule, size) for r in (rank, rank + 1))
    return slice(start, stop)


def is_cut(scheme: Scheme, part: str, dim: int) -> bool:
    return part == "data" or (part != "global" and get_block(scheme, dim) is not None)


def shard(q: QuantizedTensor, dim: int, group: Group = None) -> QuantizedTensor:
    """Returns this process's shard of a quantized matrix, without communication.

    Args:
        q: The whole `fpq.QuantizedTensor`, which every process has.
        dim: 0 to split the rows, or 1 to split the columns.
        group: The process group, by default all processes.
    """
    span, scheme = find_range(q.scheme, q.shape[dim], dim, group), q.scheme
    before, own = (
        [*q.shape[:dim], size, *q.shape[dim + 1 :]]
        for size in (span.start, span.stop - span.start)
    )
    parts = []
    for array, skipped, part in zip(
        q.to("cpu").parts, scheme.get_parts(before), scheme.get_parts(own), strict=True
    ):
        if is_cut(scheme, part.name, dim):
            start = skipped.shape[dim]
            array = array.take(range(start, start + part.shape[dim]), dim)
        parts.append(seal(array))
    return QuantizedTensor(scheme, own, parts)


def get_device(group: Group) -> str:
    return "cuda" if dist.get_backend(group) == "nccl" else "cpu"


def find_largest(values: Array, group: Group) -> Array:
    tensor = torch.tensor(values.astype(F32), device=get_device(group))
    dist.all_reduce(tensor, dist.ReduceOp.MAX, group)
    return to_numpy(tensor)


def quantize_shard(
    w: Tensor, scheme: str | Scheme, dim: int, group: Group = None
) -> QuantizedTensor:
    """Quantizes this process's shard of a float matrix to an `fpq.QuantizedTensor`.

    Every process must call this function, since a scale that spans several shards is
    found with an all-reduce.

    Args:
        w: The slice of the float matrix that `find_range` gives.
        scheme: An `fpq.Scheme`, or its name.
        dim: 0 if the rows are split, or 1 if the columns are.
        group: The process group, by default all processes.
    """
    scheme, w = Scheme(scheme), w.detach()
    spans = get_block(scheme, dim) is None
    if spans and (scheme.outer or scheme.has_zero_points):
        raise Error(
            f"the blocks of {scheme} span the shards, and have more than one scale"
        )
    if scheme.outer:
        amax = find_largest(to_numpy(w.nan_to_num(0, 0, 0).abs().max()), group)
        scale = quantize(amax.reshape(1, 1), scheme).to("cpu").parts[-1]
        return quantize(w, scheme, scale=scale)
    q = quantize(w, scheme)
    if not spans or q.scales is None:
        return q
    # A scale grows with its block's largest value, and a NaN must win.
    scales = find_largest(np.nan_to_num(q.scales.astype(F32), nan=np.inf), group)
    return quantize(w, scheme, scale=np.where(np.isinf(scales), np.nan, scales))


def all_gather(q: QuantizedTensor, dim: int, group: Group = None) -> QuantizedTensor:
    """Gathers the shards of all processes, and returns the whole quantized matrix.

    Codes and scales are sent as they are stored, without being dequantized.

    Args:
        q: This process's shard.
        dim: The dimension that was split.
        group: The process group, by default all processes.
    """
    scheme, device, world = q.scheme, get_device(group), dist.get_world_size(group)
    sizes = [torch.zeros(1, dtype=torch.int64, device=device) for _ in range(world)]
    dist.all_gather(sizes, torch.tensor([q.shape[dim]], device=device), group)

    def resize(size: int) -> list[int]:
        return [*q.shape[:dim], size, *q.shape[dim + 1 :]]

    layouts, parts = [scheme.get_parts(resize(int(size))) for size in sizes], []
    for own, *shares in zip(q.to("cpu").parts, *layouts, strict=True):
        if not is_cut(scheme, shares[0].name, dim):
            parts.append(own)
            continue
        longest = max(share.nbytes for share in shares)
        padded = np.pad(own.reshape(-1).view(BYTE), (0, longest - own.nbytes))
        buffers = [
            torch.empty(longest, dtype=torch.uint8, device=device) for _ in shares
        ]
        dist.all_gather(buffers, get_torch_host().upload(padded).to(device), group)
        arrays = (
            to_numpy(buffer)[: s.nbytes].view(s.dtype).reshape(s.shape)
            for buffer, s in zip(buffers, shares, strict=True)
        )
        parts.append(seal(np.concatenate(list(arrays), dim)))
    return QuantizedTensor(scheme, resize(int(sum(sizes))), parts)


class Sum(torch.autograd.Function):
    """Adds up each process's values going forward, or its gradients going back."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, group: Group, is_forward: bool) -> Tensor:
        ctx.group, ctx.is_forward = group, is_forward
        return Sum.add_up(x, group) if is_forward else x.view_as(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        total = gradient if ctx.is_forward else Sum.add_up(gradient, ctx.group)
        return total, None, None

    @staticmethod
    def add_up(x: Tensor, group: Group) -> Tensor:
        total = x.to(torch.float32, memory_format=torch.contiguous_format, copy=True)
        dist.all_reduce(total, group=group)
        return total.to(x.dtype)


class ParallelLinear(nn.Module):
    def __init__(
        self,
        layer: nn.Linear,
        scheme: str | Scheme,
        dim: int,
        span: slice | None,
        group: Group,
    ) -> None:
        super().__init__()
        #: The features that this process has.
        self.span = span or find_range(
            Scheme(scheme), layer.weight.shape[dim], dim, group
        )
        w = layer.weight[self.span] if dim == 0 else layer.weight[:, self.span]
        q = quantize_shard(w, scheme, dim, group)
        self.weight = Weight(q, None, w.dtype, w.device)
        self.group = group


class ColumnParallelLinear(ParallelLinear):
    """A quantized linear layer whose output features are split across processes.

    Each process takes the whole input, and returns its shard of the output. The shards
    are whole blocks, so they can be the input of a `RowParallelLinear`.

    Args:
        layer: The whole `nn.Linear`, in floats.
        scheme: The scheme to quantize its weight to.
        group: The process group, by default all processes.
    """

    def __init__(
        self, layer: nn.Linear, scheme: str | Scheme, group: Group = None
    ) -> None:
        span = find_range(Scheme(scheme), layer.out_features, 1, group)
        super().__init__(layer, scheme, 0, span, group)
        bias = None if layer.bias is None else layer.bias.detach()[self.span]
        self.bias = None if bias is None else nn.Parameter(bias.clone())

    def forward(self, input: Tensor) -> Tensor:
        x = Sum.apply(input, self.group, False)
        return nn.functional.linear(x, self.weight, self.bias)


class RowParallelLinear(ParallelLinear):
    """A quantized linear layer whose input features are split across processes.

    Each process takes its shard of the input, and an all-reduce gives every process
    the whole output.

    Args:
        layer: The whole `nn.Linear`, in floats.
        scheme: The scheme to quantize its weight to.
        group: The process group, by default all processes.
    """

    def __init__(
        self, layer: nn.Linear, scheme: str | Scheme, group: Group = None
    ) -> None:
        super().__init__(layer, scheme, 1, None, group)
        self.bias = layer.bias

    def forward(self, input: Tensor) -> Tensor:
        share = nn.functional.linear(input, self.weight)
        y: Tensor = Sum.apply(share, self.group, True)
        return y if self.bias is None else y + self.bias
