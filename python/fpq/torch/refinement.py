"""Quantizes a model layer by layer, each for what those before it now give."""

import collections
import contextlib
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .._errors import Error, expect
from .._layers import Role, Selection
from .._objects import report
from .._recipe import Choice
from .._rules import (
    ActivationRules,
    Patterns,
    RecipeLike,
    Rules,
    WeightRules,
    name_one_scheme,
)
from .._types import Array
from . import gptq, quantization
from .experts import Stack, with_float_states
from .fallbacks import MIN_TOKENS, Fallbacks
from .fitting import Inputs, Method, fit
from .layers import Owner, get_rows, list_owners
from .routing import Call, watch_experts
from .sensitivity import Sample, feed, get_first, watching

#: Runs a part of the model on one sample.
Run = Callable[[], Any]
MAX_OUTSIDE_BLOCKS = 32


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


def find_blocks(
    model: nn.Module, samples: Sequence[Sample]
) -> tuple[list[str], list[list[Any]]]:
    """Returns the blocks that each feed the next, and their calls on each sample."""
    lists = {
        name: layer
        for name, layer in model.named_modules()
        if isinstance(layer, nn.ModuleList)
    }
    prefix = max(lists, key=lambda name: len(list(lists[name].modules())), default="")
    blocks = {
        f"{prefix}.{index}": block for index, block in enumerate(lists.get(prefix, []))
    }
    calls: list[list[Any]] = []
    last: list[Tensor] = []

    def note(name: str, block: nn.Module, args: Any, kwargs: Any, output: Any) -> None:
        is_next = name.endswith(f".{len(calls[-1])}")
        if args and is_next and (not calls[-1] or args[0] is last[0]):
            calls[-1].append((None if calls[-1] else args[0], args[1:], kwargs))
            last[:] = [get_first(output)]

    with watching(blocks, note):
        for sample in samples:
            calls.append([])
            feed(model, sample)
    is_chain = all(len(each) == len(blocks) for each in calls)
    return (list(blocks), calls) if is_chain else ([], [])


class Refiner(NamedTuple):
    model: nn.Module
    owners: dict[str, list[Owner]]
    choices: dict[str, Choice]
    #: By the names of the modules that hold them. Each leaves once it is fitted.
    stacks: dict[str, dict[str, Stack]]
    peaks: dict[str, Array]
    method: Method | None
    rank: int
    progress: Callable[[str], Any]
    fallbacks: Fallbacks

    def install(self, key: str, weight: Tensor) -> None:
        for owner in self.owners[key]:
            setattr(owner.module, owner.attribute, weight)

    def refine_linear(
        self, names: list[str], floats: list[Tensor], runs: Sequence[Run]
    ) -> None:
        """The layers share their input and their schemes."""
        choice, keys = (
            self.choices[names[0]],
            [f"{n}.weight".lstrip(".") for n in names],
        )
        method = self.method or Method.get_best(choice)
        # A rotation that was asked for needs no samples, and nor does a branch.
        without_samples = Method(hadamard=self.method.hadamard if self.method else 1)
        tokens = sum(map(len, floats))
        if tokens < MIN_TOKENS and method != without_samples:
            method = without_samples
            for key in keys:
                self.fallbacks.add_scarce(key, tokens)
        layers = [*map(self.model.get_submodule, names)]
        actual = watch_inputs(
            self.model, names[:1], runs, stops=len(floats) == len(runs)
        ).inputs[names[0]]
        # A router may now send other tokens to this layer.
        if [x.shape for x in actual] != [x.shape for x in floats]:
            actual = floats
        weights = [get_rows(layer).float().cpu() for layer in layers]
        inputs = Inputs(floats, actual, weights, choice.activations, method)
        for name, key, layer in zip(names, keys, layers, strict=True):
            peak = self.peaks.get(key)
            self.install(key, fit(name, layer, inputs, choice, method, self.rank, peak))
            self.progress(name)

    def refine_experts(
        self, name: str, floats: list[Tensor], runs: Sequence[Run]
    ) -> None:
        module, stacks = self.model.get_submodule(name), self.stacks[name]
        calls = watch_calls(module, runs)
        rows = {key: stack.rows for key, stack in stacks.items()}
        exact = watch_experts(module, rows, with_float_states(calls, floats))
        for key in rows:
            if calls and key not in exact:
                self.fallbacks.add(key, "fpq cannot tell which tokens each expert gets")
                del stacks[key]
        # In the order of their use, so that each makes up for those before it.
        for key in list(exact):
            stack = stacks.pop(key)
            actual = watch_experts(module, {key: stack.rows}, calls)[key]
            method = self.method or Method.get_best(stack.choice)
            self.install(key, stack.fit(exact.pop(key), actual, method, self.fallbacks))
            self.progress(key)

    def refine(self, exact: dict[str, list[Tensor]], runs: Sequence[Run]) -> None:
        groups = collections.defaultdict(list)
        for name, seen in exact.items():
            groups[id(seen[0]), self.choices.get(name, name)].append(name)
        for names in groups.values():
            if names[0] in self.stacks:
                self.refine_experts(names[0], exact[names[0]], runs)
            else:
                self.refine_linear(names, exact[names[0]], runs)

    def run(self, samples: Sequence[Sample]) -> None:
        blocks, calls = find_blocks(self.model, samples)
        names = [*self.choices, *self.stacks]
        inside = {
            block: [n for n in names if f"{n}.".startswith(f"{block}.")]
            for block in blocks
        }
        outside = set(names) - set().union(*inside.values())
        if len(outside) > MAX_OUTSIDE_BLOCKS:
            cause = f"{len(outside)} layers are in no chain of blocks"
            report([f"{cause}, so the whole model runs again for each"])
        whole: list[Run] = [
            functools.partial(discard, self.model, sample) for sample in samples
        ]
        others = watch_inputs(self.model, outside, whole).inputs if outside else {}
        exact = actual = [each[0][0] for each in calls if each]

        def bind(index: int, states: Sequence[Tensor]) -> list[Run]:
            def call(x: Tensor, args: Any, kwargs: Any) -> Tensor:
                block = self.model.get_submodule(blocks[index])
                return get_first(block(x.clone(), *args, **kwargs))

            return [
                functools.partial(call, x, *each[index][1:])
                for x, each in zip(states, calls, strict=True)
            ]

        for index, block in enumerate(blocks):
            inputs, exact = watch_inputs(self.model, inside[block], bind(index, exact))
            self.refine(inputs, bind(index, actual))
            actual = [run() for run in bind(index, actual)]
        self.refine(others, whole)


def discard(model: nn.Module, sample: Sample) -> None:
    feed(model, sample)


def list_stacks(
    model: nn.Module,
    selection: Selection,
    peaks: dict[str, Array],
    fallbacks: Fallbacks,
) -> dict[str, dict[str, Stack]]:
    """Returns the chosen experts that can be fitted, by their modules' names."""
    stacks: dict[str, dict[str, Stack]] = {}
    for name, choice in selection.choices.items():
        layer = selection.layers[name]
        if layer.role is not Role.EXPERTS:
            continue
        if not gptq.takes(choice.weights):
            fallbacks.add(name, f"calibrated rounding does not take {choice.weights}")
            continue
        w = model.get_parameter(name)
        stack = Stack(name, w, layer.transposed, choice, peaks.get(name))
        stacks.setdefault(name.rpartition(".")[0], {})[name] = stack
    return stacks


def fit_layers(
    model: nn.Module,
    selection: Selection,
    samples: Iterable[Sample],
    method: Method | None,
    rank: int,
    progress: Callable[[str], Any],
) -> None:
    """Fits the chosen linear layers and experts. A remark names any that it cannot."""
    choices = quantization.choose_linear_layers(selection)
    expect(samples, Iterable, "samples of the model's input")
    if not (samples := list(samples)):
        raise Error("calibration needs at least one sample")
    owners, peaks = list_owners(model), quantization.measure_groups(model, selection)
    stacks, fallbacks = {}, Fallbacks()
    if not method or method.gptq or method.search:
        for choice in choices.values():
            gptq.verify(choice.weights)
        stacks = list_stacks(model, selection, peaks, fallbacks)
    refiner = Refiner(
        model, owners, choices, stacks, peaks, method, rank, progress, fallbacks
    )
    with torch.no_grad():
        refiner.run(samples)
    linear = (f"{name}.weight".lstrip(".") for name in choices)
    for name in (*linear, *(name for left in stacks.values() for name in left)):
        if not quantization.is_quantized(model.get_parameter(name)):
            fallbacks.add_scarce(name, 0)
    fallbacks.report()


def refine_(
    model: nn.Module,
    samples: Iterable[Sample],
    weights: WeightRules = None,
    activations: ActivationRules = None,
    *,
    method: Method | None = None,
    rank: int = 0,
    recipe: RecipeLike = None,
    include: Patterns = None,
    exclude: Patterns = None,
    embeddings: bool = False,
    format: str = "fpq",
    consumer: str | None = None,
    progress: Callable[[str], Any] = str,
) -> nn.Module:
    """Quantizes as `quantize_` does, but fits each linear layer to sample inputs.

    Each expert is fitted to the tokens that are routed to it. A layer or an expert that
    gets fewer than 32 is rounded to nearest, and an `fpq.Remark` says so.

    Args:
        model: Any module. It is returned.
        samples: Each is the model's one argument, its arguments, or its keywords.
        weights: A scheme, or a dict from patterns to schemes, as for `quantize_`.
        activations: The same for the layers' inputs.
        method: What to do beyond rounding, by default the best known.
        rank: That of a bf16 branch beside each weight. With smoothing, it is SVDQuant.
        recipe: A scheme for each layer, in place of `weights` and `activations`.
        include: A regular expression or a list of names, for the only layers to take.
        exclude: The same, for layers to leave.
        embeddings: Whether to take embedding tables, and a head that is tied to one.
        format: The layout that it will be saved in.
        consumer: "vllm" or "transformers", if that layout is for this one alone.
        progress: Is called with the name of each layer that is done.
    """
    expect(method, Method | None, "an fpq.torch.Method")
    expect(rank, int, "a whole number for the rank")
    weights = weights if recipe else name_one_scheme(weights)
    rules = Rules(weights, activations, None, include, exclude, recipe)
    selection = quantization.choose(model, rules, embeddings, format, consumer)
    if format != "fpq":
        method = method or Method(gptq=True, search=True)
        if rank or method.smoothing or method.hadamard > 1:
            raise Error(
                "rotation, smoothing and a low-rank branch need fpq's own layout"
            )
    fit_layers(model, selection, samples, method, rank, progress)
    quantization.round_to_nearest(model, selection)
    quantization.report(selection)
    return model
