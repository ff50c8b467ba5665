"""Quantizes a model with calibration: `refine_`, and the checks before it starts."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import nn

from .._errors import Error, expect
from .._layers import Role, Selection
from .._rules import (
    ActivationRules,
    Patterns,
    RecipeLike,
    Rules,
    WeightRules,
    name_one_scheme,
)
from .._types import Array
from . import grid, quantization
from .experts import Stack
from .fallbacks import Fallbacks
from .layers import list_owners
from .method import Method
from .recording import Sample
from .refiner import Refiner, name_weight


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
        if not grid.takes(choice.weights):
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
    format: str,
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
    if not method or method.gptq or method.search or method.epochs:
        for choice in choices.values():
            grid.verify(choice.weights)
        stacks = list_stacks(model, selection, peaks, fallbacks)
    refiner = Refiner(
        model, owners, choices, stacks, peaks, method, format, rank, progress, fallbacks
    )
    with torch.no_grad():
        refiner.run(samples)
    linear = map(name_weight, choices)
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
        model: Any module. It is changed in place and returned.
        samples: Inputs of the model. Each is its one argument, a tuple of its
            arguments, or a dict of its keywords.
        weights: A scheme, or a dict from patterns to schemes, as for `quantize_`.
        activations: The same for the layers' inputs.
        method: What to do beyond rounding. The default is the most accurate method.
        rank: If not 0, each weight gets a low-rank branch of this rank in bf16. With
            smoothing, that is SVDQuant.
        recipe: A scheme for each layer, in place of `weights` and `activations`.
        include: A regular expression or a list of names. Only the layers that match
            are quantized.
        exclude: Like `include`, for layers to leave in floats.
        embeddings: Whether to quantize embedding tables, and an LM head tied to one.
        format: The layout that the model will be saved in.
        consumer: "vllm" or "transformers", if only that loader has to read the layout.
        progress: A function that is called with the name of each layer that is done.
    """
    expect(method, Method | None, "an fpq.torch.Method")
    expect(rank, int, "a whole number for the rank")
    weights = weights if recipe else name_one_scheme(weights)
    rules = Rules(weights, activations, None, include, exclude, recipe)
    selection = quantization.choose(model, rules, embeddings, format, consumer)
    transforms = method and (method.smoothing or method.hadamard > 1)
    if format != "fpq" and (rank or transforms):
        raise Error("rotation, smoothing and a low-rank branch need fpq's own layout")
    fit_layers(model, selection, samples, method, format, rank, progress)
    quantization.round_to_nearest(model, selection)
    quantization.report(selection)
    return model
