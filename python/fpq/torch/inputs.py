"""What a layer's inputs are like, and what is done to them before its matmul."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .._activations import Activations
from .._operators import casts, ops
from .curvature import Curvature, correlate, weigh_tokens
from .method import Method

# No row counts for more than this many typical ones. An attention sink's may have
# a million times their energy, and its rounding noise would decide the fit.
MAX_ROW_WEIGHT = 8
# Where gradients tell that a row matters, it may count for more.
MAX_SENSITIVE_ROW_WEIGHT = 30
# Damping is a share of a typical channel's energy. The first part is for other kinds
# of text, and the second for the noise in a Hessian that has few tokens for its size.
BASE_DAMPING, DAMPING_BY_SCARCITY, MAX_DAMPING = 0.1, 2.5, 0.5


class Preparation(NamedTuple):
    """An input is multiplied by `smoothing`, then rotated, and then quantized."""

    smoothing: Tensor | None = None
    hadamard: int = 1
    how: Activations | None = None

    def smooth(self, x: Tensor) -> Tensor:
        return x if self.smoothing is None else x * self.smoothing

    def transform(self, x: Tensor) -> Tensor:
        return ops.rotate(self.smooth(x), self.hadamard)

    def round(self, x: Tensor) -> Tensor:
        how = self.how
        return casts.round_trip(x, how.scheme, how.scale_rule, how.scale) if how else x

    def apply(self, x: Tensor) -> Tensor:
        return self.round(self.transform(x))

    def equals(self, other: "Preparation") -> bool:
        a, b = self.smoothing, other.smoothing
        is_same = a is b if a is None or b is None else torch.equal(a, b)
        return is_same and (self.hadamard, self.how) == (other.hadamard, other.how)


def weigh_rows(
    exact: Sequence[Tensor], actual: Sequence[Tensor], curvatures: Sequence[Curvature]
) -> list[Tensor]:
    """Returns how much each row counts in a fit, as [rows, 1] for each call."""
    energies = [
        (a.square() + b.square()).sum(1, keepdim=True)
        for a, b in zip(exact, actual, strict=True)
    ]
    weights, most = [*map(torch.ones_like, energies)], MAX_ROW_WEIGHT
    if curvatures:
        weights, most = weigh_tokens(curvatures), MAX_SENSITIVE_ROW_WEIGHT
    energies = [e * w for e, w in zip(energies, weights, strict=True)]
    joined = torch.cat(energies)
    limit = most * joined[joined > 0].median()
    return [
        weight * (limit / energy).nan_to_num(1).clamp(max=1)
        for energy, weight in zip(energies, weights, strict=True)
    ]


def balance(signal: Tensor, sensitivity: Tensor) -> Tensor:
    """Returns the factors for an input's channels under which its rounding costs least.

    Noise grows with the energy of a block, and reaches the output through the weight.
    Their product is least when each channel has as much of one as of the other.
    """
    a, b = (x + x.median() / 1000 + 1e-30 for x in (sensitivity, signal))
    factors = (a.log() - b.log()) / 4
    return (factors - factors.mean()).exp().bfloat16().float()


class Inputs:
    """What the layers that share an input see, in the float model and in this one.

    The rows wait on the host. Their moments are summed on the weights' device.
    """

    def __init__(
        self,
        exact: Sequence[Tensor],
        actual: Sequence[Tensor],
        weights: Sequence[Tensor],
        how: Activations | None,
        method: Method,
        curvatures: Sequence[Curvature] = (),
    ) -> None:
        """There is a curvature for each of `weights`, or for none."""
        self.device, self.actual = weights[0].device, actual
        self.row_weights = weigh_rows(exact, actual, curvatures)
        length = exact[0].shape[1]
        smoothing = (
            self.choose_smoothing(weights, curvatures) if method.smoothing else None
        )
        plain = Preparation(smoothing, math.gcd(method.hadamard, length))
        how = method.choose_scale_rule(how)
        if how and how.scale and (method.smoothing or method.hadamard > 1):
            peaks = (plain.transform(x).abs().max().item() for x in self.load(actual))
            how = how.fix_scale(max(peaks))
        self.preparation = plain._replace(how=how)

        self.hessian = self.create_moment()
        #: Of the float model's inputs with the rounded ones.
        self.cross = self.create_moment() if method.gptq else None
        for x, (y, weighted) in zip(self.load(exact), self.list_rounded(), strict=True):
            self.hessian += correlate(y, weighted)
            if self.cross is not None:
                self.cross += correlate(x, weighted)
        scarcity = length / max(sum(map(len, actual)), 1)
        share = min(BASE_DAMPING + DAMPING_BY_SCARCITY * scarcity, MAX_DAMPING)
        energy = self.hessian.diagonal()
        self.damping = share * (
            energy.median() + energy / 10 + 1e-6 * energy.mean() + 1e-30
        )
        energy += self.damping

    def load(self, tensors: Sequence[Tensor]) -> Iterator[Tensor]:
        return (tensor.to(self.device) for tensor in tensors)

    def create_moment(self) -> Tensor:
        length = self.actual[0].shape[1]
        return torch.zeros(length, length, dtype=torch.float64, device=self.device)

    def list_rounded(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Gives each call's rounded rows, and the same times their weights."""
        calls = zip(self.load(self.actual), self.load(self.row_weights), strict=True)
        for x, weights in calls:
            y = self.preparation.apply(x)
            yield y, y * weights

    def choose_smoothing(
        self, weights: Sequence[Tensor], curvatures: Sequence[Curvature]
    ) -> Tensor:
        calls = zip(self.actual, self.row_weights, strict=True)
        signal = torch.stack([(x.square() * w).sum(0) for x, w in calls]).sum(0)
        costs = [c.fisher @ w for c, w in zip(curvatures, weights, strict=False)]
        sensitivity = (torch.cat([*weights]) * torch.cat(costs or [*weights])).sum(0)
        return balance(signal.to(self.device), sensitivity.clamp(min=0))

    def correlate_branch(self, down: Tensor) -> Tensor:
        """Returns the moment of a low-rank branch's middle with the rounded inputs."""
        calls = zip(self.load(self.actual), self.list_rounded(), strict=True)
        products = [
            correlate(self.preparation.smooth(x) @ down.T, weighted)
            for x, (_, weighted) in calls
        ]
        return torch.stack(products).double().sum(0)
