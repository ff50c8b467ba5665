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
    """The calibration results for one layer, from which `mix` chooses a scheme.

    Args:
        shape: The shape of the layer's weight.
        amax: The largest magnitude in the layer's inputs.
        losses: The loss from quantizing the weight, for each scheme that was tried.
            A model's loss is taken to be the sum of its layers' losses.
    """

    shape: Shape
    amax: float
    losses: dict[Scheme, float]

    def get_activations(self, name: str | None) -> Activations | None:
        """Returns the layer's `Activations`, with a static scale from `amax`.

        A scheme that has no per-tensor scale gets no static scale.

        Args:
            name: The scheme for the layer's input. None gives None, for floats.
        """
        how = Activations.get(name)
        return how and how.fix_scale(self.amax)


def calibrate(
    source: Source,
    samples: Iterable[Sequence[Any]],
    schemes: Sequence[str] = SCHEMES,
    entry: str = "main",
) -> dict[str, Sensitivity]:
    """Measures how sensitive each matmul of an MLIR module is to quantization.

    It runs the float module on the samples. The loss for a scheme is the squared
    error of the matmul's result, divided by the sum of the result's squares. For a
    PyTorch model, use `fpq.torch.calibrate`.

    Args:
        source: The module, as MLIR text, bytecode or a `Path`.
        samples: A sequence of arguments for each call of the function.
        schemes: The schemes to try for the weights.
        entry: The name of the function to call.

    Returns:
        A dict from layer names to `Sensitivity`, to pass to `mix`.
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
    """Chooses a scheme for each layer, for mixed precision within a bit budget.

    It starts with the smallest schemes, and spends the remaining bytes greedily
    where they reduce the loss the most.

    Args:
        layers: The result of `fpq.calibrate` or `fpq.torch.calibrate`.
        bits: The budget, in mean bits per weight. By default, every layer gets its
            smallest scheme.
        activations: A scheme for the inputs of all layers, which otherwise stay floats.

    Returns:
        A `Recipe`.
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
