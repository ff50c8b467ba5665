"""What sample inputs tell of each matmul, and the schemes that follow from it."""

import dataclasses
import heapq
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from . import _native
from ._activations import Activations
from ._errors import Error
from ._module import Function, Source, read
from ._recipe import Choice, Recipe
from ._scheme import Scheme
from ._types import Shape

# The most accurate scheme at each number of bits.
SCHEMES = "mxfp4", "nvfp4", "mxfp6_e2m3", "mxint8"


@dataclasses.dataclass
class Sensitivity:
    """What calibration found out about one layer.

    Args:
        shape: The sizes of its weight.
        amax: The largest magnitude of its input.
        losses: What each scheme for its weight would lose. Layers' losses add up.
    """

    shape: Shape
    amax: float
    losses: dict[Scheme, float]

    def get_activations(self, name: str | None) -> Activations | None:
        """Returns how to quantize the layer's input, with a static scale if it can.

        Args:
            name: A scheme, or None for floats.
        """
        how = Activations.get(name)
        return how and how.fix_scale(self.amax)


def calibrate(
    source: Source,
    samples: Iterable[Sequence[Any]],
    schemes: Sequence[str] = SCHEMES,
    entry: str = "main",
) -> dict[str, Sensitivity]:
    """Measures each matmul of a float module on sample inputs.

    A loss is the squared error of the matmul's product, over its sum of squares.

    Args:
        source: MLIR text, bytecode or a `Path`.
        samples: The arguments of each call.
        schemes: The schemes to try for the weights.
        entry: The function to call.
    """
    module, parsed = _native.Module(read(source)), [*map(Scheme, schemes)]
    names = ",".join(f"{{{scheme}}}" for scheme in parsed)
    module.run(f'fpq-instrument{{entry="{entry}" schemes={names}}}')
    (declaration,) = (d for d in module.get_public_functions() if d[0] == entry)
    module.compile("cpu", None)
    function = Function(module, False, *declaration)
    results = [function.invoke(*sample) for sample in samples]
    if not results:
        raise Error("calibration needs at least one sample")
    figures = np.array(
        [each[-1] if isinstance(each, tuple) else each for each in results], float
    )
    layers = {}
    for layer, amax, (signal, *errors) in zip(
        function.result_attributes[-1][b"fpq.layers"],
        figures[..., 0].max(0),
        figures[..., 1:].sum(0),
        strict=True,
    ):
        name = layer[b"name"].decode("utf-8", "backslashreplace")
        losses = {
            scheme: error / (signal or 1)
            for scheme, error in zip(parsed, errors, strict=True)
        }
        layers[name] = Sensitivity(tuple(layer[b"shape"]), amax, losses)
    return layers


def list_steps(layer: Sensitivity) -> list[tuple[int, float, Scheme]]:
    """Returns the bytes and loss of each scheme that beats all smaller ones."""
    steps: list[tuple[int, float, Scheme]] = []
    options = [
        (s.count_bytes(layer.shape), loss, s) for s, loss in layer.losses.items()
    ]
    for nbytes, loss, scheme in sorted(options, key=lambda option: option[:2]):
        if not steps or loss < steps[-1][1]:
            steps.append((nbytes, loss, scheme))
    return steps


def mix(
    layers: Mapping[str, Sensitivity],
    bits: float | None = None,
    activations: str | None = None,
) -> Recipe:
    """Chooses the schemes that lose the least within a budget of bits.

    Args:
        layers: What `calibrate` returned.
        bits: The mean bits per weight. By default, the fewest possible.
        activations: A scheme for the inputs of all layers.
    """
    for name, layer in layers.items():
        if not all(map(math.isfinite, layer.losses.values())):
            raise Error(f"the samples gave layer '{name}' a NaN or an infinity")
    steps = {name: list_steps(layer) for name, layer in layers.items()}
    chosen = dict.fromkeys(layers, 0)
    size = sum(math.prod(layer.shape) for layer in layers.values())
    least = sum(options[0][0] for options in steps.values())
    spare = 0 if bits is None else bits * size / 8 - least
    if not spare >= 0:
        raise Error(
            f"{bits} bits are too few;"
            f" these schemes need {math.ceil(800 * least / size) / 100}"
        )

    queue: list[tuple[float, str, int, int]] = []

    def offer(name: str) -> None:
        nbytes, loss, _ = steps[name][start := chosen[name]]
        for index in range(start + 1, len(steps[name])):
            gain = (loss - steps[name][index][1]) / (steps[name][index][0] - nbytes)
            heapq.heappush(queue, (-gain, name, start, index))

    for name in layers:
        offer(name)
    while queue:
        _, name, start, index = heapq.heappop(queue)
        cost = steps[name][index][0] - steps[name][start][0]
        if chosen[name] == start and cost <= spare:
            chosen[name], spare = index, spare - cost
            offer(name)
    choices = {
        name: Choice(steps[name][chosen[name]][2], layer.get_activations(activations))
        for name, layer in layers.items()
    }
    return Recipe(choices)
