"""Runs a model on samples, and records what its layers and blocks receive."""

import collections
import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from .._errors import expect
from .routing import Call

#: Runs a part of the model on one sample.
Run = Callable[[], Any]
#: A model's one argument, its arguments, or its keyword arguments.
Sample: TypeAlias = Tensor | tuple[Any, ...] | Mapping[str, Any]


def feed(model: nn.Module, sample: Sample) -> Any:
    expect(
        sample, Tensor | tuple | Mapping, "a tensor, arguments or keywords as a sample"
    )
    # A cache would grow each time that a block is run again.
    has_cache = hasattr(getattr(model, "config", None), "use_cache")
    options = {"use_cache": False} if has_cache else {}
    if isinstance(sample, Mapping):
        return model(**{**sample, **options})
    return model(*sample if isinstance(sample, tuple) else (sample,), **options)


def get_first(output: Any) -> Tensor:
    """Returns the first tensor of floats in a module's output."""
    for leaf in tree_leaves(output):
        if isinstance(leaf, Tensor) and leaf.is_floating_point():
            return leaf
    raise TypeError("the output has no tensor of floats")


@contextlib.contextmanager
def watching(
    layers: Mapping[str, nn.Module], hook: Callable[..., Any], before: bool = False
) -> Iterator[None]:
    """Calls `hook(name, layer, args, kwargs)`, and unless `before` with the output."""
    with contextlib.ExitStack() as stack:
        for name, layer in layers.items():
            named = functools.partial(hook, name)
            if before:
                handle = layer.register_forward_pre_hook(named, with_kwargs=True)
            else:
                handle = layer.register_forward_hook(named, with_kwargs=True)
            stack.enter_context(handle)
        yield


class Seen(NamedTuple):
    """Each layer's inputs in the order of the calls, and the runs' outputs."""

    inputs: dict[str, list[Tensor]]
    outputs: list[Any]


class ReachedError(Exception):
    """The rest of a run is not needed."""


def watch_inputs(
    model: nn.Module, names: Iterable[str], runs: Sequence[Run], stops: bool = False
) -> Seen:
    """Layers that share an input get the very same tensors."""
    seen = Seen(collections.defaultdict(list), [])
    copies: dict[int, tuple[Tensor, Tensor]] = {}

    def note(name: str, layer: nn.Module, args: Any, kwargs: Any) -> None:
        x = (*args, *kwargs.values())[0]
        if id(x) not in copies:
            rows = x.reshape(-1, x.shape[-1])
            copies[id(x)] = x, rows.to("cpu", torch.float32, copy=True)
        seen.inputs[name].append(copies[id(x)][1])
        if stops:
            raise ReachedError

    layers = {name: model.get_submodule(name) for name in names}
    with watching(layers, note, before=True):
        for run in runs:
            with contextlib.suppress(ReachedError):
                seen.outputs.append(run())
            copies.clear()
    return seen


def watch_calls(module: nn.Module, runs: Sequence[Run]) -> list[Call]:
    """Returns the arguments that a module of experts gets."""
    calls = []

    def note(name: str, layer: nn.Module, args: Any, kwargs: Any) -> None:
        options = dict(kwargs)
        states = args[0] if args else options.pop(next(iter(options)))
        calls.append(Call(states.clone(), args[1:], options))

    with watching({"": module}, note, before=True):
        for run in runs:
            run()
    return calls


class Chain(NamedTuple):
    """A model's blocks, if each feeds the next, as a transformer's do."""

    blocks: dict[str, nn.Module]
    #: For each sample, the input of the first block.
    states: list[Tensor]
    #: For each block and sample, the other arguments and the keywords.
    arguments: dict[str, list[tuple[Any, Any]]]

    def bind(self, name: str, states: Sequence[Tensor]) -> list[Run]:
        """Returns a run of a block for each sample, on these inputs."""

        def call(x: Tensor, args: Any, kwargs: Any) -> Tensor:
            return get_first(self.blocks[name](x.clone(), *args, **kwargs))

        calls = zip(states, self.arguments[name], strict=True)
        return [functools.partial(call, x, *others) for x, others in calls]


def find_chain(model: nn.Module, samples: Sequence[Sample]) -> Chain:
    """Returns an empty chain unless the largest list of modules is one."""
    lists = {
        name: layer
        for name, layer in model.named_modules()
        if isinstance(layer, nn.ModuleList)
    }
    prefix = max(lists, key=lambda name: len(list(lists[name].modules())), default="")
    blocks = {
        f"{prefix}.{index}": block for index, block in enumerate(lists.get(prefix, []))
    }
    chain = Chain(blocks, [], {name: [] for name in blocks})
    # The outputs of the sample's blocks so far, of which only the last is kept.
    outputs: list[Tensor | None] = []

    def note(name: str, block: nn.Module, args: Any, kwargs: Any, output: Any) -> None:
        is_next = name == f"{prefix}.{len(outputs)}"
        if not args or not is_next or (outputs and args[0] is not outputs[-1]):
            return
        if outputs:
            outputs[-1] = None
        else:
            chain.states.append(args[0])
        chain.arguments[name].append((args[1:], kwargs))
        outputs.append(get_first(output))

    with watching(blocks, note):
        for sample in samples:
            outputs.clear()
            feed(model, sample)
            if len(outputs) != len(blocks):
                return Chain({}, [], {})
    return chain
