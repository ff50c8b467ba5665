"""Quantizes a model layer by layer, each for what those before it now give."""

import collections
import contextlib
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .._errors import Error, expect
from .._layers import Selection
from .._objects import report
from .._recipe import Choice
from .._rules import ActivationRules, Patterns, RecipeLike, Rules, WeightRules
from .._types import Array
from . import gptq, quantization
from .fitting import Inputs, Method, fit
from .layers import Owner, get_rows, list_owners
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
        x = args[0]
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
    peaks: dict[str, Array]
    method: Method | None
    rank: int
    progress: Callable[[str], Any]

    def refine(self, exact: dict[str, list[Tensor]], runs: Sequence[Run]) -> None:
        groups = collections.defaultdict(list)
        for name, seen in exact.items():
            groups[id(seen[0]), self.choices[name]].append(name)
        for (_, choice), names in groups.items():
            method = self.method or Method.get_best(choice)
            layers = [*map(self.model.get_submodule, names)]
            floats = exact[names[0]]
            actual = watch_inputs(
                self.model, names[:1], runs, stops=len(floats) == len(runs)
            ).inputs[names[0]]
            # A router may now send other tokens to this layer.
            if [x.shape for x in actual] != [x.shape for x in floats]:
                actual = floats
            weights = [get_rows(layer).float().cpu() for layer in layers]
            inputs = Inputs(floats, actual, weights, choice.activations, method)
            for name, layer in zip(names, layers, strict=True):
                key = f"{name}.weight".lstrip(".")
                peak = self.peaks.get(key)
                weight = fit(name, layer, inputs, choice, method, self.rank, peak)
                for owner in self.owners[key]:
                    setattr(owner.module, owner.attribute, weight)
                self.progress(name)

    def run(self, samples: Sequence[Sample]) -> None:
        blocks, calls = find_blocks(self.model, samples)
        inside = {
            block: [n for n in self.choices if f"{n}.".startswith(f"{block}.")]
            for block in blocks
        }
        outside = self.choices.keys() - set().union(*inside.values())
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


def fit_layers(
    model: nn.Module,
    selection: Selection,
    samples: Iterable[Sample],
    method: Method | None,
    rank: int,
    progress: Callable[[str], Any],
) -> None:
    """Quantizes those of the chosen linear layers that the samples reach."""
    choices = quantization.choose_linear_layers(selection)
    expect(samples, Iterable, "samples of the model's input")
    if not (samples := list(samples)):
        raise Error("calibration needs at least one sample")
    if not method or method.gptq or method.search:
        for choice in choices.values():
            gptq.verify(choice.weights)
    owners, peaks = list_owners(model), quantization.measure_groups(model, selection)
    with torch.no_grad():
        Refiner(model, owners, choices, peaks, method, rank, progress).run(samples)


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

    Experts, and layers that no sample reaches, are rounded to nearest.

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
