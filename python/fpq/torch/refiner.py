"""Quantizes a model layer by layer, each for what those before it now give."""

import collections
import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from .._objects import report
from .._recipe import Choice
from .._types import Array
from .curvature import Curvature, measure_layers, trace_blocks
from .descent import Latent, tune_block
from .experts import Stack, with_float_states
from .fallbacks import MIN_TOKENS, Fallbacks
from .fitting import fit
from .inputs import Inputs
from .layers import Owner, assign, get_rows
from .method import Method
from .recording import Chain, Run, Sample, feed, find_chain, watch_calls, watch_inputs
from .routing import watch_experts

MAX_OUTSIDE_BLOCKS = 32
# One sample in this many is held out, to tell whether tuning has helped. With fewer
# samples than the minimum, holding one out would lose more than tuning gains.
SAMPLES_PER_HELD_OUT, MIN_SAMPLES = 32, 8


def name_weight(layer: str) -> str:
    return f"{layer}.weight".lstrip(".")


@dataclasses.dataclass
class Refiner:
    model: nn.Module
    owners: dict[str, list[Owner]]
    choices: dict[str, Choice]
    #: By the names of the modules that hold them. Each leaves once it is fitted.
    stacks: dict[str, dict[str, Stack]]
    peaks: dict[str, Array]
    #: The method that was asked for, if any.
    method: Method | None
    format: str
    rank: int
    progress: Callable[[str], Any]
    fallbacks: Fallbacks

    def get_method(self, choice: Choice) -> Method:
        return self.method or Method.get_best(choice, self.format)

    def refine_linear(
        self,
        names: list[str],
        floats: list[Tensor],
        runs: Sequence[Run],
        curvatures: Mapping[str, Curvature],
    ) -> None:
        """The layers share their input and their schemes."""
        choice = self.choices[names[0]]
        method = self.get_method(choice)
        # A rotation that was asked for needs no samples, and nor does a branch.
        without_samples = Method(hadamard=self.method.hadamard if self.method else 1)
        tokens = sum(map(len, floats))
        if tokens < MIN_TOKENS and method != without_samples:
            method = without_samples
            for name in names:
                self.fallbacks.add_scarce(name_weight(name), tokens)
        layers = [*map(self.model.get_submodule, names)]
        actual = watch_inputs(
            self.model, names[:1], runs, stops=len(floats) == len(runs)
        ).inputs[names[0]]
        # A router may now send other tokens to this layer.
        if [x.shape for x in actual] != [x.shape for x in floats]:
            actual = floats
        curvatures = {
            name: curvatures[name]
            for name in names
            if all(n in curvatures and curvatures[n].matches(floats) for n in names)
        }
        weights = [get_rows(layer).detach().float() for layer in layers]
        inputs = Inputs(
            floats, actual, weights, choice.activations, method, [*curvatures.values()]
        )
        for name, layer in zip(names, layers, strict=True):
            key, curvature = name_weight(name), curvatures.get(name)
            peak = self.peaks.get(key)
            weight = fit(
                name, layer, inputs, choice, method, self.rank, peak, curvature
            )
            assign(self.owners[key], weight)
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
            method = self.get_method(stack.choice)
            weight = stack.fit(exact.pop(key), actual, method, self.fallbacks)
            assign(self.owners[key], weight)
            self.progress(key)

    def refine(
        self,
        exact: dict[str, list[Tensor]],
        runs: Sequence[Run],
        curvatures: Mapping[str, Curvature],
    ) -> None:
        """`exact` has each layer's inputs in the float model, in the order of calls."""
        groups = collections.defaultdict(list)
        for name, seen in exact.items():
            groups[id(seen[0]), self.choices.get(name, name)].append(name)
        for names in groups.values():
            if names[0] in self.stacks:
                self.refine_experts(names[0], exact[names[0]], runs)
            else:
                self.refine_linear(names, exact[names[0]], runs, curvatures)

    def list_methods(self, names: list[str]) -> dict[str, Method]:
        """Returns the method of each linear layer among `names`."""
        return {n: self.get_method(self.choices[n]) for n in names if n in self.choices}

    def hold_out(self, block: str, names: list[str], slopes: list[Tensor]) -> int:
        """Returns how many samples are kept to check a block's tuning, 0 for none."""
        if not slopes or not any(m.epochs for m in self.list_methods(names).values()):
            return 0
        count = math.ceil(len(slopes) / SAMPLES_PER_HELD_OUT)
        if len(slopes) >= MIN_SAMPLES and sum(map(len, slopes[count:])) >= MIN_TOKENS:
            return count
        reason = f"that takes {MIN_SAMPLES} samples, and more than {MIN_TOKENS} tokens"
        self.fallbacks.add_untuned(block, reason)
        return 0

    def refine_block(
        self,
        block: str,
        names: list[str],
        exact: Sequence[Run],
        actual: Sequence[Run],
        slopes: list[Tensor],
    ) -> list[Tensor]:
        """Quantizes a block's layers, and returns what it gave while in floats.

        `exact` runs it on the inputs that it has in the float model, and `actual` on
        those that it has now. `slopes` are the gradients by its outputs, if known.
        """
        methods, held = self.list_methods(names), self.hold_out(block, names, slopes)
        layers = {name: self.model.get_submodule(name) for name in methods}
        weighted = {n: layers[n] for n in methods if methods[n].fisher and slopes}
        curvatures = {}
        with self.fallbacks.differentiating(block):
            curvatures = measure_layers(weighted, exact[held:], slopes[held:])
        inputs, outputs = watch_inputs(self.model, names, exact[held:])
        outputs = [run() for run in exact[:held]] + outputs
        to_tune = {
            name_weight(name): get_rows(layers[name]).detach()
            for name, method in methods.items()
            if method.epochs and sum(map(len, inputs.get(name, []))) >= MIN_TOKENS
        }
        self.refine(inputs, actual[held:], curvatures)
        # Tuning needs their memory.
        del inputs, curvatures
        if held and to_tune:
            latents = [Latent(self.owners[key], w) for key, w in to_tune.items()]
            epochs = max(method.epochs for method in methods.values())
            with self.fallbacks.differentiating(block):
                tune_block(latents, actual, outputs, slopes, held, epochs)
        return outputs

    def refine_chain(
        self, chain: Chain, inside: dict[str, list[str]], samples: Sequence[Sample]
    ) -> None:
        """`inside` has the names of the chosen layers and experts of each block."""
        to_trace = {
            block: chain.blocks[block]
            for block, names in inside.items()
            if any(m.fisher or m.epochs for m in self.list_methods(names).values())
        }
        slopes = {}
        with self.fallbacks.differentiating(*to_trace):
            slopes = trace_blocks(self.model, to_trace, samples)
        exact = actual = chain.states
        remaining = sum(map(bool, inside.values()))
        for block, names in inside.items():
            if not remaining:
                break
            runs = chain.bind(block, actual)
            # Until a layer is quantized, both models have the same states.
            if not names and exact is actual:
                exact = actual = [run() for run in runs]
                continue
            exact = self.refine_block(
                block, names, chain.bind(block, exact), runs, slopes.pop(block, [])
            )
            actual = [run() for run in runs]
            remaining -= bool(names)

    def run(self, samples: Sequence[Sample]) -> None:
        chain = find_chain(self.model, samples)
        names = [*self.choices, *self.stacks]
        inside = {
            block: [n for n in names if f"{n}.".startswith(f"{block}.")]
            for block in chain.blocks
        }
        outside = set(names) - set().union(*inside.values())
        if len(outside) > MAX_OUTSIDE_BLOCKS:
            cause = f"{len(outside)} layers are in no chain of blocks"
            report([f"{cause}, so the whole model runs again for each"])
        whole: list[Run] = [
            functools.partial(discard, self.model, sample) for sample in samples
        ]
        others = watch_inputs(self.model, outside, whole).inputs if outside else {}
        self.refine_chain(chain, inside, samples)
        self.refine(others, whole, {})


def discard(model: nn.Module, sample: Sample) -> None:
    feed(model, sample)
