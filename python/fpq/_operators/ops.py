"""fpq's kernels as operators, which `torch.compile` and autograd know."""

import functools
from typing import Any

import torch
from torch import Tensor

from .._builder import Builder
from .._errors import Error
from .._kernels import Product, compile_product
from .._objects import get_kernel
from .._types import DYNAMIC, get_shape
from . import casts
from .launch import get_element, launch


def multiply(
    x: Tensor,
    parts: list[Tensor],
    stored: str,
    activations: str,
    scale_rule: str,
    hadamard: int,
    scale: Tensor | None,
    bias: Tensor | None,
    sizes: Tensor | None,
) -> Tensor:
    """Multiplies by the `parts` of a `stored` type, which with `sizes` is experts."""
    product = Product(
        stored,
        get_element(x.dtype),
        activations,
        scale_rule,
        scale is not None,
        bias is not None,
        hadamard,
    )
    others = [tensor for tensor in (sizes, scale, bias) if tensor is not None]
    return launch(compile_product, product, [x, *parts, *others])


@functools.cache
def write_decoding(stored: str, element: str, gathers: bool) -> str:
    b = Builder()
    w = b.weight(stored)
    if gathers:
        return b.finish(b.gather(w, b.argument((DYNAMIC,), "i64"), element))
    return b.finish(b.dequantize(w, element))


@functools.cache
def write_hadamard(rank: int, element: str, size: int) -> str:
    b = Builder()
    return b.finish(b.hadamard(b.argument((DYNAMIC,) * rank, element), size))


@torch.library.custom_op("fpq::decode", mutates_args=())
def decode(
    parts: list[Tensor], stored: str, dtype: torch.dtype, rows: Tensor | None
) -> Tensor:
    """Returns the values of all rows, or of the chosen ones."""
    text = write_decoding(stored, get_element(dtype), rows is not None)
    return launch(get_kernel, text, parts if rows is None else [*parts, rows])


@decode.register_fake
def describe_decoded(
    parts: list[Tensor], stored: str, dtype: torch.dtype, rows: Tensor | None
) -> Tensor:
    shape = get_shape(stored)
    sizes = shape if rows is None else (rows.shape[0], shape[-1])
    return parts[0].new_empty(sizes, dtype=dtype)


@torch.library.custom_op("fpq::hadamard", mutates_args=())
def transform(x: Tensor, size: int) -> Tensor:
    return launch(get_kernel, write_hadamard(x.ndim, get_element(x.dtype), size), [x])


transform.register_fake(lambda x, size: x.new_empty(x.shape))


def rotate(x: Tensor, size: int) -> Tensor:
    """The Hadamard transform in runs of `size`, which is its own inverse."""
    return transform(x, size) if size > 1 else x


matmul = torch.library.custom_op("fpq::matmul", multiply, mutates_args=())


@matmul.register_fake
def describe_product(
    x: Tensor, parts: list[Tensor], stored: str, *options: Any
) -> Tensor:
    return x.new_empty((x.shape[0], get_shape(stored)[-2]))


def keep_weight(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, ctx.parts, ctx.stored, _, _, ctx.hadamard, _, _, ctx.sizes = inputs


def propagate(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
    """Returns the gradients of x and the bias, straight through any rounding."""
    weight = rotate(decode(ctx.parts, ctx.stored, gradient.dtype, None), ctx.hadamard)
    if ctx.sizes is None:
        by_input = casts.multiply(gradient, weight.T)
    else:
        groups = zip(gradient.split(ctx.sizes.tolist()), weight, strict=True)
        products = [casts.multiply(rows, expert.T) for rows, expert in groups]
        by_input = torch.cat(products)
    by_bias = gradient.float().sum(0) if ctx.needs_input_grad[7] else None
    return by_input, [None] * len(ctx.parts), *[None] * 5, by_bias, None


matmul.register_autograd(propagate, setup_context=keep_weight)


@matmul.register_vmap
def multiply_batch(
    info: Any, in_dims: tuple[Any, ...], x: Tensor, *others: Any
) -> tuple[Tensor, int]:
    """Runs a batch of inputs as more rows. Experts' groups do not allow that."""
    if others[-1] is not None or any(dim is not None for dim in in_dims[2:]):
        raise Error("vmap takes a batch of inputs, but not of biases or to experts")
    x = x.movedim(in_dims[0], 0)
    return matmul(x.flatten(0, 1), *others).unflatten(0, x.shape[:2]), 0
