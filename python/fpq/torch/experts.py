"""Fits each expert of a stack to the tokens that its router sends it."""

import dataclasses
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from .._native import Span
from .._recipe import Choice
from .._tensor import QuantizedTensor, stack
from .._types import Array
from .fallbacks import MIN_TOKENS, Fallbacks
from .fitting import fit_matrix, round_matrix
from .inputs import Inputs
from .method import Method
from .quantization import verify_finite
from .routing import Call, Routed
from .weight import Weight


def with_float_states(calls: Sequence[Call], floats: Sequence[Tensor]) -> list[Call]:
    """Returns the same routing, on the states that the float model has there.

    The float model's own router may choose otherwise, and a fit needs both models'
    inputs for the same tokens. A call whose rows cannot be matched stays as it is.
    """
    sizes = [call.states.numel() for call in calls]
    if sizes != [x.numel() for x in floats]:
        return list(calls)
    return [
        call._replace(states=x.to(call.states).view(call.states.shape))
        if call.keeps_token_order
        else call
        for call, x in zip(calls, floats, strict=True)
    ]


def join_rows(exact: list[Tensor], actual: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Drops rows of zeros, which Llama 4 gives an expert for every other token."""
    x, y = torch.cat(exact), torch.cat(actual)
    is_routed = x.any(1) & y.any(1)
    return x[is_routed], y[is_routed]


@dataclasses.dataclass
class Stack:
    """A parameter of experts, which is still in floats."""

    name: str
    parameter: Tensor
    transposed: bool
    choice: Choice
    #: For each expert, the largest value of those that share its global scale.
    peaks: Array | None

    @property
    def rows(self) -> Tensor:
        """The floats, as [E, N, K]."""
        return (self.parameter.mT if self.transposed else self.parameter).detach()

    def fit_each(
        self, exact: Routed, actual: Routed, method: Method, fallbacks: Fallbacks
    ) -> Iterator[QuantizedTensor]:
        scheme = self.choice.weights.with_global(span=Span.TENSOR)
        choice = self.choice._replace(weights=scheme)
        for expert, original in enumerate(self.rows):
            name, w = f"{self.name}[{expert}]", original.float().contiguous()
            peak = None if self.peaks is None else self.peaks[expert, ...]
            none = [w[:0].cpu()]
            x, y = join_rows(exact.get(expert, none), actual.get(expert, none))
            if len(x) < MIN_TOKENS:
                fallbacks.add_scarce(name, len(x))
                yield round_matrix(w, choice, peak)
                continue
            inputs = Inputs([x], [y], [w], choice.activations, method)
            yield fit_matrix(name, w, inputs, choice, method, 0, peak).unpack()

    def fit(
        self, exact: Routed, actual: Routed, method: Method, fallbacks: Fallbacks
    ) -> Weight:
        """`exact` and `actual` are the same tokens, in floats and in this model."""
        verify_finite(self.name, self.parameter)
        # One kernel serves a whole stack, so an expert can have only codes and scales
        # of its own: no smoothing, rotation or branch.
        method = Method(gptq=method.gptq, search=method.search)
        q = stack([*self.fit_each(exact, actual, method, fallbacks)])
        how = method.choose_scale_rule(self.choice.activations)
        w = self.parameter
        return Weight(q, how, w.dtype, w.device, transposed=self.transposed)
