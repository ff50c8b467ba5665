"""Fits a quantized layer to what the float model computes on sample inputs."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._activations import Activations
from .._errors import Error
from .._operators import casts, ops
from .._recipe import Choice
from .._scheme import Scheme
from .._tensor import QuantizedTensor, quantize
from .._types import Array
from ..checkpoint.adaptation import get_shared_scale
from . import gptq
from .layers import get_rows, is_conv1d
from .quantization import verify_finite
from .weight import Encoded, Matrix, Weight

# Of a typical channel's energy. It keeps dead channels and few samples harmless.
DAMPING = 0.05
# No row counts for more than this many typical ones. An attention sink's may have
# a million times their energy, and its rounding noise would decide the fit.
MAX_ROW_WEIGHT = 8


@dataclasses.dataclass(frozen=True)
class Method:
    """What `refine_` does beyond rounding each weight to the nearest.

    Args:
        gptq: Compensates each column's error, and that of the layers before.
        search: Chooses scales by their error, weighted by the activations.
        hadamard: The largest size of a Hadamard transform of the weight and its input.
        smoothing: Moves the outliers of the input's channels into the weight.
    """

    gptq: bool = False
    search: bool = False
    hadamard: int = 1
    smoothing: bool = False

    def __post_init__(self) -> None:
        if self.hadamard.bit_count() != 1 or self.hadamard < 1:
            raise Error("hadamard must be a power of two")

    @classmethod
    def get_best(cls, choice: Choice) -> "Method":
        """Returns the most accurate method for a layer.

        Args:
            choice: Its schemes. With float activations, any loader takes the result.
        """
        if not choice.activations:
            return cls(gptq=True, search=True)
        return cls(gptq=True, search=True, hadamard=64, smoothing=True)


def measure_channels(x: Tensor) -> Tensor:
    """Returns each column's RMS, with every row counted alike."""
    energy = x.float().square()
    shares = (energy / energy.mean(1, keepdim=True).clamp(min=1e-30)).mean(0)
    return shares.clamp(min=1e-4).sqrt()


def limit_rows(x: Sequence[Tensor], y: Sequence[Tensor]) -> list[Tensor]:
    """Returns the factor for each row that holds it to `MAX_ROW_WEIGHT`."""
    energies = [
        (a.square() + b.square()).sum(1, keepdim=True)
        for a, b in zip(x, y, strict=True)
    ]
    joined = torch.cat(energies)
    limit = MAX_ROW_WEIGHT * joined[joined > 0].median()
    return [(limit / energy).nan_to_num(1).clamp(max=1) for energy in energies]


def adapt(how: Activations, x: Sequence[Tensor], method: Method) -> Activations:
    """Returns the way to quantize these inputs, which may have been transformed."""
    scheme = Scheme(how.scheme)
    if method.search and not how.scale_rule and scheme.scale == "f8E8M0FNU":
        # It clips less than `floor`, and takes no longer.
        how = dataclasses.replace(how, scale_rule="even")
    if how.scale and (method.smoothing or method.hadamard > 1):
        how = how.fix_scale(max(each.abs().max().item() for each in x))
    return how


class Inputs:
    """What the layers that share an input see, in the float model and in this one."""

    def __init__(
        self,
        exact: Sequence[Tensor],
        actual: Sequence[Tensor],
        weights: Sequence[Tensor],
        how: Activations | None,
        method: Method,
    ) -> None:
        self.smoothing = None
        self.row_weights = limit_rows(exact, actual)
        self.hadamard = math.gcd(method.hadamard, exact[0].shape[1])
        if method.smoothing:
            in_weights = measure_channels(torch.cat([*weights]))
            balance = in_weights / measure_channels(torch.cat([*actual]))
            self.smoothing = balance.sqrt().bfloat16().float()
            actual = [x * self.smoothing for x in actual]
        self.smoothed = actual
        rotated = [ops.rotate(x, self.hadamard) for x in actual]
        self.how = how = how and adapt(how, rotated, method)
        self.rounded = [
            casts.round_trip(x, how.scheme, how.scale_rule, how.scale) if how else x
            for x in rotated
        ]
        self.hessian = self.correlate(self.rounded)
        energy = self.hessian.diagonal()
        self.damping = DAMPING * (
            energy.median() + energy / 10 + 1e-6 * energy.mean() + 1e-30
        )
        self.hessian += self.damping.diag()
        self.cross = self.correlate(exact) if method.gptq else None

    def correlate(self, rows: Sequence[Tensor]) -> Tensor:
        """With the rounded inputs."""
        total = torch.zeros(rows[0].shape[1], self.rounded[0].shape[1]).double()
        for x, y, weights in zip(rows, self.rounded, self.row_weights, strict=True):
            total += casts.multiply((x * weights).T, y.T)
        return total


def split_off(w: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """Returns the bf16 factors `up` and `down` of the best approximation."""
    u, strengths, v = torch.linalg.svd(w, full_matrices=False)
    up, down = u[:, :rank] * strengths[:rank], v[:rank]
    return up.bfloat16().float(), down.bfloat16().float()


def round_matrix(w: Tensor, choice: Choice, peak: Array | None) -> QuantizedTensor:
    """Rounds to nearest, as `quantize_` does."""
    scheme, rule = choice.weights, choice.scale_rule
    scale = None if peak is None else get_shared_scale(scheme, peak, rule)
    return quantize(w, scheme, scale_rule=rule, scale=scale)


def fit_matrix(
    name: str,
    w: Tensor,
    inputs: Inputs,
    choice: Choice,
    method: Method,
    rank: int,
    peak: Array | None = None,
) -> Matrix:
    """`w` is [N, K], in f32 on the host."""
    if not inputs.hessian.isfinite().all():
        raise Error(f"the samples give '{name}' inputs that are not finite")
    residual = w if inputs.smoothing is None else w / inputs.smoothing
    has_branch = 0 < rank < min(w.shape)
    up, down = split_off(residual, rank) if has_branch else (w[:, :0], w[:0])
    residual = ops.rotate(residual - up @ down, inputs.hadamard)
    if inputs.cross is not None:
        # The weight that best maps these rounded inputs to the float model's outputs.
        wanted = w.double() @ inputs.cross + residual * inputs.damping
        if has_branch:
            reduced = [x @ down.T for x in inputs.smoothed]
            wanted -= up.double() @ inputs.correlate(reduced)
        residual = torch.linalg.solve(inputs.hessian, wanted.T).T.float()

    if method.search:
        importance = inputs.hessian.diagonal().float().numpy()
        q = gptq.search_scales(residual.numpy(), choice.weights, importance, peak)
    else:
        q = round_matrix(residual, choice, peak)
    if method.gptq:
        q = gptq.round_with_feedback(residual, q, inputs.hessian)

    return Matrix.create(
        q,
        inputs.how,
        hadamard=inputs.hadamard,
        smoothing=inputs.smoothing,
        down=Matrix.create(quantize(down, "bf16")) if has_branch else None,
        up=Matrix.create(quantize(up, "bf16")) if has_branch else None,
    )


def fit(
    name: str,
    layer: Any,
    inputs: Inputs,
    choice: Choice,
    method: Method,
    rank: int,
    peak: Array | None = None,
) -> Weight:
    """`peak` is the largest value of the layers that share its global scale."""
    original = get_rows(layer).detach()
    verify_finite(f"{name}.weight", original)
    matrix = fit_matrix(
        name, original.float().cpu(), inputs, choice, method, rank, peak
    )
    encoded = Encoded((matrix,), is_conv1d(layer)).pack(original.dtype, original.device)
    return Weight.wrap(encoded, original.dtype).as_parameter()
