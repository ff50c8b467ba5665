"""The ops by which FSDP2 and distributed checkpoints cut and join a weight."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed._functional_collectives
from torch import Tensor

from ..._errors import Error
from .encoded import Encoded, View
from .functions import implements
from .shard import Shard
from .tensor import Weight

aten, collectives = torch.ops.aten, torch.ops._c10d_functional


def find_range(weight: Weight) -> slice | None:
    """Matches a weight that is a slice of its storage, along the first axis."""
    contents, window = weight.shared.contents, weight.window
    if isinstance(contents, Tensor):
        return None
    whole = (contents.skeleton if isinstance(contents, Shard) else contents).whole
    if math.prod(window.size) == 0:
        return slice(0, 0)
    start, rest = divmod(window.offset, whole.stride[0])
    if rest or window.size[1:] != whole.size[1:] or not window.is_contiguous:
        return None
    return slice(start, start + window.size[0])


def get_rows(weight: Weight) -> Shard:
    """Returns the bytes that stand for a slice along the first axis."""
    contents, span = weight.shared.contents, find_range(weight)
    if isinstance(contents, Tensor) or span is None:
        raise Error("a quantized weight can be sharded only along its first dimension")
    shard = contents if isinstance(contents, Shard) else Shard.create(contents)
    return dataclasses.replace(shard, rows=shard.rows[span])


def prepare_gather(
    weight: Weight, total: int, processes: int
) -> tuple[tuple[Any, ...], Encoded]:
    shard = get_rows(weight)
    rows = shard.rows.to(weight.device)
    if total % processes == 0:
        return (rows,), shard.skeleton
    # Only recent versions of FSDP2 take uneven shards whose shape is not the weight's.
    from torch.distributed.fsdp._fully_shard._fsdp_api import AllGatherInput

    padding = 0, 0, 0, -(-total // processes) - len(rows)
    padded = torch.nn.functional.pad(rows, padding)
    return (AllGatherInput(padded, dim=0),), shard.skeleton


@implements(aten.new_zeros.default)
def create_zeros(weight: Weight, size: Sequence[int], **options: Any) -> Any:
    """FSDP2 makes a shard so, and then copies its rows in."""
    contents, span = weight.shared.contents, find_range(weight)
    size, asked = tuple(size), (options.get("dtype"), options.get("device"))
    if isinstance(contents, Tensor) or span is None or asked != (None, None):
        return NotImplemented
    whole = (contents.skeleton if isinstance(contents, Shard) else contents).whole
    if size[1:] != whole.size[1:] or size[0] > whole.size[0]:
        return NotImplemented
    if isinstance(contents, Encoded):
        if contents.is_traced:
            return NotImplemented
        contents = contents.to_plain()
    blank = Shard.create_blank(contents.skeleton, size[0], weight.device)
    return Weight.wrap(blank, weight.element)


def copy_rows(target: Weight, source: Weight) -> bool:
    """Copies to or from a shard, and returns whether this was such a copy."""
    old, span = target.shared.contents, find_range(target)
    if not any(isinstance(w.shared.contents, Shard) for w in (target, source)):
        return False
    if isinstance(old, Tensor) or span is None or find_range(source) is None:
        return False
    new, shard = get_rows(source), old if isinstance(old, Shard) else Shard.create(old)
    layouts = [(each.skeleton.whole, each.skeleton.tensors) for each in (new, shard)]
    if source.scheme != target.scheme or layouts[0] != layouts[1]:
        raise Error(
            f"the state has {new.skeleton.whole.size} in {source.scheme}, which is not"
            f" stored as the model's {shard.skeleton.whole.size} in {target.scheme} is"
        )
    shard.rows[span] = new.rows.to(shard.rows.device)
    shard = Shard(new.skeleton, shard.rows)
    if isinstance(old, Encoded):
        target.shared.contents = shard.join().pack(target.element, target.device)
    elif span.stop - span.start == shard.skeleton.whole.size[0]:
        target.shared.contents = shard.join()
    else:
        target.shared.contents = shard
    return True


def is_slice(weight: Weight) -> bool:
    """Returns whether it may be on its way to or from another process."""
    contents = weight.shared.contents
    if isinstance(contents, Encoded):
        is_proper = weight.window.size != contents.whole.size
        return is_proper and not contents.is_traced and find_range(weight) is not None
    return isinstance(contents, Shard) and find_range(weight) is not None


@implements(aten.empty_like.default)
def create_like(weight: Weight, **options: Any) -> Any:
    """`distribute_tensor` scatters into such a tensor."""
    if not is_slice(weight):
        return NotImplemented
    return create_zeros(weight, weight.window.size, **options)


@implements(aten.constant_pad_nd.default)
def pad(weight: Weight, padding: Sequence[int], value: float = 0) -> Any:
    """Shards must have one size to be gathered or scattered."""
    if not is_slice(weight) or any(padding[:-1]) or padding[-1] < 0 or value:
        return NotImplemented
    if len(padding) != 2 * len(weight.window.size):
        return NotImplemented
    shard = get_rows(weight)
    rows = torch.nn.functional.pad(shard.rows, (0, 0, 0, padding[-1]))
    origin = weight.clone() if isinstance(weight.shared.contents, Encoded) else None
    padded = dataclasses.replace(shard, rows=rows, origin=origin)
    return Weight.wrap(padded, weight.element)


@implements(torch.ops.c10d.scatter_.default)
def scatter(
    outputs: list[Any], inputs: list[list[Any]], *args: Any, **options: Any
) -> Any:
    (output,) = outputs
    if not isinstance(shard := output.shared.contents, Shard):
        return NotImplemented
    shares = [[get_rows(w).rows.to(output.device) for w in each] for each in inputs]
    _, work = torch.ops.c10d.scatter_([shard.rows], shares, *args, **options)
    work.wait()
    output.shared.contents = Shard(shard.skeleton, shard.rows)
    return outputs, work


@implements(collectives.all_gather_into_tensor.default)
def gather(weight: Weight, count: int, group: Any) -> Any:
    """The result may end in the shards' padding, which DTensor then cuts off."""
    if not isinstance(weight.shared.contents, Shard):
        return NotImplemented
    shard = get_rows(weight)
    rows = collectives.wait_tensor(
        collectives.all_gather_into_tensor(shard.rows, count, group)
    )
    whole = Shard(shard.skeleton, rows)
    if len(rows) < shard.skeleton.whole.size[0]:
        return Weight.wrap(whole, weight.element)
    return Weight.wrap(whole.join(), weight.element, View.whole(whole.shape))


@implements(collectives.wait_tensor.default, collectives._wrap_tensor_autograd.default)
def wait(weight: Weight) -> Weight:
    """`gather` has waited already."""
    return weight.show(weight.window)
