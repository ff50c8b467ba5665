"""The derivatives of `fpq.matmul`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from .._tensor import QuantizedTensor

Multiply = Callable[[Tensor], Tensor]


class Matmul(torch.autograd.Function):
    """`multiply(x)`, which is `x @ q.T` for a matrix `x`.

    The weight is frozen, and derivatives pass straight through any rounding of `x`.
    They are written in PyTorch's ops, so they can be differentiated in turn.
    """

    @staticmethod
    def forward(x: Tensor, q: QuantizedTensor, multiply: Multiply) -> Tensor:
        return multiply(x.detach())

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        _, ctx.q, _ = inputs

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return multiply_in_f32(gradients[0], decode(ctx.q)), None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Tensor:
        return multiply_in_f32(tangents[0], decode(ctx.q).T)

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], *inputs: Any) -> tuple[Tensor, int]:
        x, q, multiply = inputs
        x = x.movedim(in_dims[0], 0)
        y = apply_matmul(x.flatten(0, 1), q, multiply)
        return y.unflatten(0, x.shape[:2]), 0


apply_matmul: Callable[[Tensor, QuantizedTensor, Multiply], Tensor] = Matmul.apply


def decode(q: QuantizedTensor) -> Tensor:
    return from_dlpack(q.dequantize())


def multiply_in_f32(a: Tensor, b: Tensor) -> Tensor:
    """Sums in f32 and rounds once to the type of `a`, as the kernel does."""
    with torch.autocast(a.device.type, enabled=False):
        return (a.float() @ b.to(a.device)).to(a.dtype)
