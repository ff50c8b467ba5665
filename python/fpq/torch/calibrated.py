"""Fits the layers that `fpq quantize` has chosen to a text."""

import collections
from typing import Any

from torch import Tensor
from tqdm import tqdm

from .._activations import choose_widest
from .._language import load_model, read_windows
from .._layers import Role, Selection
from ..checkpoint import Checkpoint, Entry
from ..checkpoint.conversion import Options
from ..checkpoint.planning import Plan
from .entries import describe
from .fallbacks import Fallbacks
from .integrations.conversions import Names, get_conversions, revert
from .layers import find_layers
from .refinement import fit_layers
from .weight import Weight

#: For each parameter of the model, the checkpoint's tensors that load into it.
Sources = dict[str, list[str]]


def find_sources(
    plan: Plan, selection: Selection, names: Names, fallbacks: Fallbacks
) -> Sources:
    """Returns the parameters that can be fitted, and then written as planned."""
    sources, choices = collections.defaultdict(list), plan.selection.choices
    for name in choices:
        parameter, converter = names.resolve(name)
        layer = selection.layers.get(parameter)
        if not layer or layer.role not in (Role.LINEAR, Role.EXPERTS):
            continue
        if converter and layer.role is Role.LINEAR:
            fallbacks.add(name, "Transformers splits or joins them on load")
        else:
            sources[parameter].append(name)
    return sources


def translate_plan(plan: Plan, sources: Sources, selection: Selection) -> None:
    """Gives `selection` the plan's choices and groups, under the model's names."""
    for parameter, tensors in sources.items():
        choices = [plan.selection.choices[name] for name in tensors]
        # Experts that are stored apart have one static scale once they are loaded.
        how = choose_widest(choice.activations for choice in choices)
        selection.choices[parameter] = choices[0]._replace(activations=how)
    parameters = {name: key for key, tensors in sources.items() for name in tensors}
    groups = (
        tuple(dict.fromkeys(parameters[name] for name in group))
        for group in plan.groups
        if {*group} <= parameters.keys()
    )
    # An expert's gate and up are one matrix here, so they share a scale as it is.
    selection.groups = [list(g) for g in dict.fromkeys(groups) if len(g) > 1]


def split_as_stored(
    model: Any, names: Names, parameter: str, tensors: list[str]
) -> dict[str, Tensor]:
    """Returns a parameter as the checkpoint holds it, such as expert by expert."""
    w = model.get_parameter(parameter)
    if not names.resolve(tensors[0])[1]:
        return dict.fromkeys(tensors, w)
    pieces = dict(revert(model, get_conversions(model), {parameter: w}))
    # A checkpoint may have more or fewer leading words than Transformers would save.
    return {
        name: pieces[key]
        for name in tensors
        for key in (name, f"{names.prefix}.{name}", name.partition(".")[2])
        if key in pieces
    }


def refine_plan(checkpoint: Checkpoint, plan: Plan, options: Options) -> list[Entry]:
    """Returns the plan's entries, fitted where the text reaches their layers.

    All others stay as they were planned, so nothing is lost that the model lacks.
    """
    assert options.calibration
    windows = read_windows(
        checkpoint,
        options.calibration,
        options.tokens,
        options.window,
        may_be_short=True,
    )
    fallbacks = Fallbacks()
    if not windows:
        for name in plan.selection.choices:
            fallbacks.add(name, f"{options.calibration} has no tokens")
        fallbacks.report()
        return plan.entries

    model = load_model(checkpoint.path)
    names, selection = (
        Names(model, get_conversions(model)),
        Selection(find_layers(model)),
    )
    sources = find_sources(plan, selection, names, fallbacks)
    translate_plan(plan, sources, selection)
    with tqdm(unit=" layers", disable=None) as bar:
        fit_layers(
            model,
            selection,
            windows,
            None,
            options.format,
            options.rank,
            lambda _: bar.update(),
        )

    fitted: dict[str, Tensor] = {}
    for parameter, tensors in sources.items():
        if not isinstance(model.get_parameter(parameter), Weight):
            continue
        pieces = split_as_stored(model, names, parameter, tensors)
        if len(pieces) == len(tensors):
            fitted |= pieces
        else:
            fallbacks.add(parameter, "Transformers rearranges them on load")
    fallbacks.report()
    entries = []
    for entry in plan.entries:
        w = fitted.get(entry.name)
        entries += [entry] if w is None else describe(entry.name, w)
    return entries
