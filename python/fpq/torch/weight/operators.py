"""Views, copies and writes of a weight. Any other op sees its decoded values."""

import dataclasses
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import (
    _disable_current_modes,
    return_and_correct_aliasing,
)

from ..._errors import Error, Remark
from ..._operators.launch import ELEMENTS
from . import encoded, sharding
from .encoded import Encoded, View
from .functions import implements
from .matrix import Matrix
from .shard import Shard
from .tensor import OPERATORS, Contents, Storage, Weight

aten = torch.ops.aten
PRODUCTS = {aten.mm, aten.addmm, aten.bmm, aten.baddbmm, aten._grouped_mm}
# These read only the shape, the type and the device of their first operand.
FACTORIES = {aten.empty_like, aten.zeros_like, aten.ones_like, aten.full_like}
FACTORIES |= {aten.new_empty, aten.new_zeros, aten.new_ones, aten.new_full}


def take_view(operator: Any, weight: Weight, *args: Any, **options: Any) -> Any:
    """An empty tensor with the same strides shows what the view would be."""
    with _disable_current_modes(), torch.inference_mode(False):
        # Its storage is large enough for any `as_strided`.
        stand_in = torch.empty(1 << 48, dtype=weight.element, device="meta")
        result = operator(stand_in.as_strided(*weight.window), *args, **options)
    views = pytree.tree_map(lambda each: weight.show(View.of(each)), result)
    return return_and_correct_aliasing(operator, (weight, *args), options, views)


def list_written(operator: Any, args: Any, options: Any) -> list[Weight]:
    # The schemas of collectives do not say which tensors they write.
    if operator.namespace == "c10d":
        written = args
    else:
        formals = operator._schema.arguments
        actuals = dict(zip((each.name for each in formals), args, strict=False))
        written = [(actuals | options).get(f.name) for f in formals if f.is_write]
    return [each for each in pytree.tree_leaves(written) if isinstance(each, Weight)]


def keep_written(weight: Weight, floats: Tensor) -> None:
    """Rounding again would lose any change below half a step, as most of a LoRA is."""
    if floats is weight.shared.contents or torch.equal(floats, weight.decode_storage()):
        return
    weight.warn_of_floats()
    weight.shared.contents = floats


def run_on_floats(operator: Any, *args: Any, **options: Any) -> Any:
    floats: dict[Storage, Tensor] = {}
    originals: dict[int, Weight] = {}

    def decode(weight: Weight) -> Tensor:
        if weight.shared not in floats:
            floats[weight.shared] = weight.decode_storage()
        view = floats[weight.shared].as_strided(*weight.window)
        originals[id(view)] = weight
        return view

    written = list_written(operator, args, options)
    args, options = pytree.tree_map_only(Weight, decode, (args, options))
    is_decoded = any(isinstance(shared.contents, Encoded) for shared in floats)
    is_backward = torch._C._current_graph_task_id() >= 0
    if is_decoded and operator.overloadpacket in PRODUCTS and not is_backward:
        warnings.warn(
            "a quantized weight is decoded for each product that does not sum along"
            " its whole rows",
            Remark,
            stacklevel=1,
        )
    result = operator(*args, **options)
    if not written:
        return result
    for work in pytree.tree_leaves(result):
        if isinstance(work, torch.ScriptObject):
            work.wait()  # type: ignore[attr-defined]
    for weight in written:
        keep_written(weight, floats[weight.shared])
    return pytree.tree_map(lambda each: originals.get(id(each), each), result)


def run_any(operator: Any, *args: Any, **options: Any) -> Any:
    # Without autograd, as under `inference_mode`, composite ops arrive whole.
    if (result := operator.decompose(*args, **options)) is not NotImplemented:
        return result
    if torch.Tag.inplace_view in operator.tags:
        raise Error(f"{operator} cannot change the shape of a quantized weight")
    is_view = operator.is_view or operator is aten._unsafe_view.default
    if is_view and operator is not aten.view.dtype and isinstance(args[0], Weight):
        return take_view(operator, *args, **options)
    if operator.overloadpacket in FACTORIES and isinstance(weight := args[0], Weight):
        blank = torch.empty((), dtype=weight.element, device=weight.device)
        args = blank.expand(weight.window.size), *args[1:]
    return run_on_floats(operator, *args, **options)


OPERATORS[None] = run_any


@implements(aten.clone.default)
def clone(weight: Weight, *, memory_format: Any = None) -> Any:
    contents, window = weight.shared.contents, weight.window
    if isinstance(contents, Shard) and not contents.is_blank:
        copy = dataclasses.replace(contents, rows=contents.rows.clone())
        return Weight.wrap(copy, weight.element, window)
    if not isinstance(contents, Encoded):
        return NotImplemented
    # Nothing writes to codes, so a copy may share them.
    if window.is_contiguous:
        return Weight.wrap(contents, weight.element, window)
    if not (taken := contents.take(window)):
        return NotImplemented
    moved = taken.map(lambda tensor: tensor.to(weight.device))
    return Weight.wrap(moved, weight.element, View.whole(window.size))


@implements(aten._to_copy.default)
def convert(weight: Weight, *, dtype: Any = None, device: Any = None, **_: Any) -> Any:
    dtype, device = dtype or weight.element, torch.device(device or weight.device)
    contents: Contents = weight.shared.contents
    if dtype not in ELEMENTS or isinstance(contents, Tensor):
        return NotImplemented
    if isinstance(contents, Shard):
        rows = contents.rows.to(device, copy=True)
        contents = dataclasses.replace(contents, rows=rows)
    elif contents.is_traced:
        return NotImplemented
    else:
        contents = contents.pack(dtype, device)
    return Weight.wrap(contents, dtype, weight.window)


@implements(aten.is_pinned.default)
def is_pinned(weight: Weight, *args: Any) -> bool:
    return all(tensor.is_pinned() for tensor in weight.list_tensors())


@implements(aten._pin_memory.default)
def pin(weight: Weight, *args: Any) -> Weight:
    names, context = weight.__tensor_flatten__()
    pinned = {name: getattr(weight, name).pin_memory() for name in names}
    return Weight.__tensor_unflatten__(pinned, context, *weight.window[:2])


def keep_activations(new: Matrix, old: Matrix) -> Matrix:
    """A state brings its static scale, but the model says how inputs are rounded."""
    how, stored = old.activations, new.activations
    if how and stored and stored.scheme == how.scheme and stored.scale is not None:
        how = dataclasses.replace(how, scale=stored.scale)
    return new.with_activations(how)


@implements(aten.copy_.default)
def copy(target: Tensor, source: Tensor, non_blocking: bool = False) -> Any:
    if not isinstance(target, Weight) or not isinstance(source, Weight):
        return NotImplemented
    if isinstance(source.shared.contents, Tensor) or target.shape != source.shape:
        return NotImplemented
    if sharding.copy_rows(target, source):
        return target
    old, new = target.shared.contents, source.get_encoded()
    if isinstance(old, Shard) or not new or new.is_traced:
        return NotImplemented
    if target.window != (old.whole if isinstance(old, Encoded) else View.of(old)):
        return NotImplemented
    if isinstance(old, Encoded):
        if source.scheme != target.scheme:
            raise Error(
                f"the state has {source.scheme}, but the model has {target.scheme}"
            )
        pieces = tuple(keep_activations(each, old.pieces[0]) for each in new.pieces)
        new = Encoded(pieces, new.transposed)
    target.shared.contents = new.pack(target.element, target.device)
    return target


def combine(
    function: Callable[[Sequence[Encoded], int], Encoded | None],
    tensors: Sequence[Tensor],
    axis: int,
) -> Any:
    """Returns a weight in the plain layout, if all tensors are alike."""
    contents = [w.get_encoded() for w in tensors if isinstance(w, Weight)]
    found = [each for each in contents if each and not each.is_traced]
    if len(found) != len(tensors) or len({(w.dtype, w.device) for w in tensors}) > 1:
        return NotImplemented
    if not (combined := function(found, axis)):
        return NotImplemented
    first = tensors[0]
    return Weight.wrap(combined.map(lambda part: part.to(first.device)), first.dtype)


@implements(aten.cat.default)
def concatenate(tensors: Sequence[Tensor], dim: int = 0) -> Any:
    return combine(encoded.join, tensors, dim)


@implements(aten.stack.default)
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Any:
    return combine(encoded.stack, tensors, dim)
