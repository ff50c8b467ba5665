"""Fits the layers that `fpq quantize` has chosen to a text."""

from tqdm import tqdm

from .._language import load_model, read_windows
from .._layers import Role, Selection
from ..checkpoint import Checkpoint, Entry
from ..checkpoint.conversion import Options
from ..checkpoint.planning import Plan
from .entries import describe
from .integrations.conversions import Names, get_conversions
from .layers import find_layers
from .refinement import fit_layers
from .weight import Weight


def refine_plan(checkpoint: Checkpoint, plan: Plan, options: Options) -> list[Entry]:
    """Returns the plan's entries, fitted where the text reaches their layers.

    All others stay as they were planned, so nothing is lost that the model lacks.
    """
    assert options.calibration
    windows = read_windows(
        checkpoint, options.calibration, options.tokens, options.window
    )
    model = load_model(checkpoint.path)
    names, layers = Names(model, get_conversions(model)), find_layers(model)
    parameters = {}
    for name in plan.selection.choices:
        parameter, converter = names.resolve(name)
        layer = layers.get(parameter)
        if not converter and layer and layer.role is Role.LINEAR:
            parameters[name] = parameter

    choices = {parameters[name]: plan.selection.choices[name] for name in parameters}
    groups = [[parameters[n] for n in g] for g in plan.groups if {*g} <= {*parameters}]
    selection = Selection(layers, choices, groups=groups)
    with tqdm(unit=" layers", disable=None) as bar:
        fit_layers(
            model, selection, windows, None, options.rank, lambda _: bar.update()
        )

    entries = []
    for entry in plan.entries:
        parameter = parameters.get(entry.name, "")
        w = model.get_parameter(parameter) if parameter else None
        entries += describe(entry.name, w) if isinstance(w, Weight) else [entry]
    return entries
