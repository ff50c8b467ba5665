"""Adapts the choice of schemes to a layout, before any weight is rounded."""

import functools
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._errors import Error, Remark
from .._layers import Role, Selection, list_some
from .._scheme import Scheme
from .._tensor import quantize
from .._types import F32, Array, swap_matrix
from .compressed_fitting import get_format_key, widen
from .consumers import CONSUMERS, Consumers
from .structure import Structure, describe

FORMATS = "fpq", "compressed-tensors"


def verify_format(format: str, consumer: str | None) -> None:
    if format not in FORMATS:
        raise Error(f"unknown format '{format}'; fpq writes {' and '.join(FORMATS)}")
    if consumer not in (None, *CONSUMERS):
        raise Error(
            f"unknown consumer '{consumer}'; fpq knows {' and '.join(CONSUMERS)}"
        )
    if consumer and format == "fpq":
        raise Error("a consumer goes with the format compressed-tensors")


def has_one_scale(scheme: Scheme) -> bool:
    """Whether a scale spans the whole of a matrix."""
    return bool(scheme.outer) or scheme.block == (None, None)


def get_shared_scale(
    scheme: Scheme, amax: float | Array, scale_rule: str | None = None
) -> Array:
    """Returns the `scale` to quantize each tensor of a group with.

    `amax` is the group's largest magnitude. For stacks, it has one for each expert.
    """
    peaks = np.asarray(amax, F32)[..., None, None]
    if not scheme.outer:
        # A rule that searches would fit the scale to this one value.
        scale_rule = None if scale_rule in ("mse", "four_over_six") else scale_rule
    scheme = scheme.for_each_matrix() if peaks.ndim > 2 else scheme
    parts = quantize(peaks, scheme, scale_rule=scale_rule).parts
    scale: Array = parts[-1] if scheme.outer else parts[1]
    return scale


def leave_misfits(selection: Selection, consumers: Consumers) -> None:
    find_nearest = functools.cache(consumers.find_nearest)
    for name, asked in list(selection.choices.items()):
        layer = selection.layers[name]
        choice = find_nearest(asked)
        if consumers.structure.places[name].transposed is None:
            consumers.structure.places[name].transposed = layer.transposed
        if reason := consumers.find_misfit(name, layer.shape, choice):
            selection.leave(name, reason)
        else:
            selection.choose_if_smaller(name, choice)


def unify_schemes(selection: Selection, consumers: Consumers) -> None:
    """Gives layers that need one scheme the widest of theirs, which may be floats."""
    choices, widened = selection.choices, []
    for cause, group in consumers.list_scheme_groups():
        if len({get_format_key(choices.get(name)) for name in group}) < 2:
            continue
        chosen = [name for name in group if name in choices]
        widest = max(
            (choices[name] for name in chosen),
            key=lambda choice: (choice.weights.bits_per_weight, not choice.activations),
        )
        fits = len(chosen) == len(group) and not any(
            consumers.find_misfit(name, selection.layers[name].shape, widest)
            for name in group
        )
        # Experts differ in their inputs, so one's static scale does not fit another.
        is_static = widest.activations and widest.activations.scale
        if is_static and selection.layers[chosen[0]].role is Role.EXPERTS:
            fits = False
        for name in chosen:
            if not fits:
                selection.leave(name, f"layers that {cause} with others in floats")
            elif get_format_key(choices[name]) != get_format_key(widest):
                choices[name] = widest
                widened.append(name)
    if widened:
        text = (
            "vLLM and Transformers need one scheme for the layers that they fuse,"
            f" so the widest of each group goes to {list_some(widened)} too"
        )
        warnings.warn(Remark(text), stacklevel=3)


def adapt(
    selection: Selection,
    config: Mapping[str, Any],
    format: str,
    consumer: str | None = None,
    structure: Structure | None = None,
) -> list[list[str]]:
    """Changes a selection so that `format` stores its tensors as they are.

    Each scheme becomes the nearest that the layout has, and layers that would not
    load are left in floats. The names may be a checkpoint's or the model's. Returns
    the groups of tensors to quantize under one scale, which `get_shared_scale` gives.
    """
    verify_format(format, consumer)
    if structure is None:
        shapes = {
            name: swap_matrix(layer.shape) if layer.transposed else layer.shape
            for name, layer in selection.layers.items()
        }
        structure = describe(shapes, config)
    choices, groups = selection.choices, structure.list_joined()
    if format == "compressed-tensors":
        consumers = Consumers(structure, config, consumer)
        leave_misfits(selection, consumers)
        unify_schemes(selection, consumers)
        consumers.settle_dtype(choices)
        groups = consumers.list_scale_groups()

    shared = []
    for group in groups:
        keys = {get_format_key(choices.get(name)) for name in group}
        if None in keys or len(keys) > 1:
            continue
        if format == "compressed-tensors":
            how = widen(choices[name].activations for name in group)
            choices |= {name: choices[name]._replace(activations=how) for name in group}
        if has_one_scale(choices[group[0]].weights):
            shared.append(group)
    return shared
