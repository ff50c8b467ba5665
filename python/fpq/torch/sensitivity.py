"""What each linear layer of a PyTorch model would lose in each scheme."""

import collections
import functools
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.dlpack import from_dlpack

from .._calibration import SCHEMES, Sensitivity
from .._errors import Error
from .._rules import Patterns, Rules
from .._scheme import Scheme
from .._tensor import quantize
from .curvature import find_gradients, probe
from .layers import get_rows
from .quantization import choose, choose_linear_layers, report_details
from .recording import Sample, feed


def calibrate(
    model: nn.Module,
    samples: Iterable[Sample],
    schemes: Sequence[str] = SCHEMES,
    *,
    include: Patterns = None,
    exclude: Patterns = None,
) -> dict[str, Sensitivity]:
    """Estimates what each scheme would lose in each layer, from squared gradients.

    Args:
        model: A float model, which is run forward and backward, and not changed.
        samples: Inputs of the model. Each is its one argument, a tuple of its
            arguments, or a dict of its keywords.
        schemes: The schemes to try for the weights.
        include: A regular expression or a list of names, for the only layers to take.
        exclude: The same, for layers to leave.
    """
    # If the smallest scheme would not shrink a layer, then none would.
    smallest = min(
        map(Scheme, schemes), key=lambda s: s.bits_per_weight, default="bf16"
    )
    selection = choose(model, Rules(smallest, include=include, exclude=exclude))
    # A recipe covers only linear layers, so what else stays in floats is no news.
    report_details(selection)
    layers = {
        name: model.get_submodule(name) for name in choose_linear_layers(selection)
    }
    amax: dict[str, float] = collections.defaultdict(float)
    curvatures: dict[str, Any] = collections.defaultdict(float)
    generator = torch.Generator().manual_seed(0)

    def compute_loss(sample: Sample) -> Tensor:
        return probe(feed(model, sample), generator)

    for sample in samples:
        gradients = find_gradients(layers, functools.partial(compute_loss, sample))
        for name, arguments, rows in gradients:
            x = arguments[0].detach().reshape(len(rows), -1)
            amax[name] = max(amax[name], x.abs().max().item())
            curvatures[name] += rows.float().square().T @ x.float().square()
    if not curvatures:
        raise Error("calibration needs at least one sample that reaches a linear layer")

    def measure(name: str) -> Sensitivity:
        w, losses = get_rows(layers[name]).detach(), {}
        for scheme in map(Scheme, schemes):
            error = from_dlpack(quantize(w, scheme).dequantize()) - w
            losses[scheme] = (curvatures[name] * error.square()).sum().item() / 2
        return Sensitivity(tuple(w.shape), amax[name], losses)

    return {name: measure(name) for name in layers if name in curvatures}
