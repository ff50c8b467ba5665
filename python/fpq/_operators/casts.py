"""Products whose operands are both quantized as they run."""

import functools
from typing import NamedTuple

import torch
from torch import Tensor

from .._builder import Builder
from .._objects import get_kernel
from .._scheme import Scheme
from .._types import DYNAMIC
from .launch import get_element, launch

# Any signs serve, so long as both operands have the same.
SIGNS = [1, 1, 1, -1, 1, -1, -1, -1, -1, -1, -1, 1, -1, 1, -1, -1]


class Cast(NamedTuple):
    """What is done to an operand. With no scheme it stays in floats."""

    scheme: str | None = None
    scale_rule: str | None = None
    stochastic: bool = False


class Casts(NamedTuple):
    """With `rotates`, both operands first get the same random Hadamard transform."""

    lhs: Cast = Cast()
    rhs: Cast = Cast()
    rotates: bool = False


EXACT = Casts()


@functools.cache
def write_round_trip(
    element: str, scheme: str, rule: str | None, is_static: bool
) -> str:
    b = Builder()
    x = b.argument((DYNAMIC, DYNAMIC), element)
    scale = b.argument((), "f32") if is_static else None
    return b.finish(b.dequantize(b.quantize(x, Scheme(scheme).name, rule, scale=scale)))


def round_trip(
    x: Tensor, scheme: str | None, rule: str | None, scale: float | None = None
) -> Tensor:
    """Returns the values that a matrix has in a scheme, if there is one, in f32."""
    if not scheme:
        return x
    text = write_round_trip(get_element(x.dtype), scheme, rule, scale is not None)
    scales = [] if scale is None else [x.new_tensor(scale, dtype=torch.float32)]
    return launch(get_kernel, text, [x.detach(), *scales])


@functools.cache
def write_product(casts: Casts, element: str) -> str:
    b = Builder()
    operands = [b.argument((DYNAMIC, DYNAMIC), element) for _ in range(2)]
    noise = b.argument((), "i64")
    offset = b.op(f"tensor.extract {noise.name}[] : {noise.type}")
    for index, cast in enumerate((casts.lhs, casts.rhs)):
        x = operands[index]
        if casts.rotates:
            x = b.hadamard(x, len(SIGNS), SIGNS)
        if cast.scheme:
            rounding = "stochastic" if cast.stochastic else None
            x = b.quantize(
                x, Scheme(cast.scheme).name, cast.scale_rule, rounding, offset=offset
            )
        operands[index] = x
    return b.finish(b.matmul(*operands))


@torch.library.custom_op("fpq::product", mutates_args=())
def run_product(a: Tensor, b: Tensor, noise: Tensor, text: str) -> Tensor:
    return launch(get_kernel, text, [a, b, noise])


@run_product.register_fake
def describe_product(a: Tensor, b: Tensor, noise: Tensor, text: str) -> Tensor:
    return a.new_empty((a.shape[0], b.shape[0]), dtype=torch.float32)


def multiply(a: Tensor, b: Tensor, casts: Casts = EXACT) -> Tensor:
    """Returns `a @ b.T` in f32. Stochastic rounding draws on PyTorch's generator."""
    if casts.rotates:
        padding = 0, -a.shape[1] % len(SIGNS)
        a, b = (torch.nn.functional.pad(x, padding) for x in (a, b))
    if casts.lhs.stochastic or casts.rhs.stochastic:
        noise = torch.randint(2**62, (), device=a.device)
    else:
        noise = torch.zeros((), dtype=torch.int64, device=a.device)
    text = write_product(casts, get_element(a.dtype))
    product: Tensor = run_product(a, b.to(a.dtype), noise, text)
    return product
