"""Finds the rows that each expert of a stack multiplies, whatever its module does."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .weight import Weight

#: Each takes the weight as [..., K, N]. `linear` takes its transpose.
MATMULS = {
    *(torch.matmul, Tensor.matmul, Tensor.__matmul__),
    *(torch.mm, Tensor.mm, torch.bmm, Tensor.bmm, torch._grouped_mm),
}
#: For each expert that is used, its input in each product, in f32 on the host.
Routed = dict[int, list[Tensor]]


class Call(NamedTuple):
    """The arguments of a module of experts."""

    states: Tensor
    routing: tuple[Any, ...]
    options: dict[str, Any]

    @property
    def keeps_token_order(self) -> bool:
        """Whether a row of `states` is the same token however the router chooses.

        It is not where the caller sorts the rows by expert, and passes their counts.
        """
        others = [*self.routing, *self.options.values()]
        return all(isinstance(each, Tensor) and each.ndim > 1 for each in others)


def find_expert(view: Tensor, stack: Tensor) -> int | None:
    """Returns the index of the matrix of `stack` that `view` shows, if it shows one."""
    if (view.shape, view.stride()) != (stack.shape[1:], stack.stride()[1:]):
        return None
    step = stack.stride(0) * stack.itemsize
    expert, rest = divmod(view.data_ptr() - stack.data_ptr(), step)
    return expert if not rest and 0 <= expert < len(stack) else None


def split_by_expert(
    x: Tensor, view: Tensor, stack: Tensor, ends: Tensor | None
) -> Iterator[tuple[int, Tensor]]:
    """Gives each expert of `stack` its rows of `x` in the product `x @ view.mT`."""
    if (expert := find_expert(view, stack)) is not None:
        yield expert, x
    elif view.shape == stack.shape and find_expert(view[0], stack) == 0:
        if ends is not None:
            yield from enumerate(x.tensor_split(ends.tolist())[:-1])
        else:
            yield from enumerate(x.expand(len(stack), -1, -1))


class Recorder(TorchFunctionMode):
    """Notes the other operand of each product with one of `stacks`, [E, N, K]."""

    def __init__(self, stacks: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.stacks = stacks
        #: In the order in which the stacks are first used.
        self.routed: dict[str, Routed] = {}

    def note(self, x: Tensor, view: Tensor, ends: Tensor | None) -> None:
        for name, stack in self.stacks.items():
            for expert, rows in split_by_expert(x, view, stack, ends):
                rows = rows.reshape(-1, x.shape[-1]).to("cpu", torch.float32, copy=True)
                self.routed.setdefault(name, {}).setdefault(expert, []).append(rows)

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs, is_linear = kwargs or {}, function is nn.functional.linear
        if (is_linear or function in MATMULS) and len(args) > 1:
            x, w, *others = args
            if not isinstance(w, Weight) and w.ndim > 1:
                is_grouped = function is torch._grouped_mm
                ends = others[0] if is_grouped and others else kwargs.get("offs")
                self.note(x, w if is_linear else w.mT, ends)
        return function(*args, **kwargs)


def watch_experts(
    module: nn.Module, stacks: Mapping[str, Tensor], calls: Sequence[Call]
) -> dict[str, Routed]:
    """Repeats calls of a module, and returns what the experts of its stacks get."""
    # Transformers wraps the class's own loop over the experts in a choice of kernels,
    # some of which multiply by copies of the weights.
    forward = inspect.unwrap(type(module).forward)
    recorder = Recorder(stacks)
    with recorder:
        for call in calls:
            forward(module, call.states.clone(), *call.routing, **call.options)
    return recorder.routed
