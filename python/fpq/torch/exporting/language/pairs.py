"""Complex numbers as pairs of real tensors, for the RoPE that is written with them."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


@dataclasses.dataclass
class Pair:
    """It has only the operations that such a rotation takes."""

    real: Tensor
    imag: Tensor

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, arguments: Any, *_: Any
    ) -> Any:
        if function is not torch.view_as_real:
            return NotImplemented
        return torch.stack([arguments[0].real, arguments[0].imag], -1)

    @property
    def device(self) -> torch.device:
        return self.real.device

    def map(self, function: Callable[[Tensor], Tensor]) -> "Pair":
        return Pair(function(self.real), function(self.imag))

    def __getitem__(self, index: Any) -> "Pair":
        return self.map(lambda part: part[index])

    def unsqueeze(self, dim: int) -> "Pair":
        return self.map(lambda part: part.unsqueeze(dim))

    def to(self, device: torch.device) -> "Pair":
        return self.map(lambda part: part.to(device=device))

    def __mul__(self, other: "Pair | float") -> "Pair":
        if not isinstance(other, Pair):
            return self.map(lambda part: part * other)
        return Pair(
            self.real * other.real - self.imag * other.imag,
            self.real * other.imag + self.imag * other.real,
        )


class ComplexAsPairs(TorchFunctionMode):
    """torch-mlir lowers few ops on complex tensors."""

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        if function is torch.polar:
            radius, angle = arguments
            return Pair(radius * angle.cos(), radius * angle.sin())
        if function is torch.view_as_complex:
            return Pair(*arguments[0].unbind(-1))
        return function(*arguments, **options or {})
