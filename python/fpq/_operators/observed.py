"""`fpq.matmul` where autograd, a tracer or a transform has to see it."""

import functools
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from .._arrays import DeviceArray, Place, Torch
from .._kernels import Prepared, multiply
from .._sealing import seal
from .._tensor import QuantizedTensor
from . import ops
from .autograd import apply_matmul


def copy_arguments(prepared: Prepared, place: Place) -> list[Tensor]:
    """Copies the kernel's arguments, since a graph's constants can be edited."""
    arrays = prepared.arguments
    if place.device >= 0:
        arrays = [*map(DeviceArray, arrays)]
    # Unlike `clone` and `from_numpy`, this is no op that a tracer would record.
    return [from_dlpack(seal(array)) for array in arrays]


def multiply_by_operator(prepared: Prepared, place: Place, x: Tensor) -> Tensor:
    if not prepared.constants:
        prepared.constants[:] = copy_arguments(prepared, place)
    product, parts = prepared.product, list(prepared.constants)
    if product.has_order:
        x = x.index_select(1, parts.pop())
    scale = parts.pop() if product.has_scale else None
    options = product.activations, product.scale_rule, product.hadamard
    y: Tensor = ops.matmul(x, parts, product.weight, *options, scale, None, None)
    return y


def multiply_unwrapped(prepared: Prepared, place: Torch, x: Tensor) -> Any:
    """Calls the kernel directly, or the slower operator if a tracer must see it."""
    run = multiply_by_operator if place.is_traced(x) else multiply
    return run(prepared, place, x)


def multiply_observed(
    q: QuantizedTensor, prepared: Prepared, place: Place, x: Tensor
) -> Tensor:
    assert isinstance(place, Torch)
    # An autograd function takes off the wrappers of each transform but this one.
    is_functionalized = torch._C._functorch.is_functionaltensor(x)
    is_transformed = torch._C._are_functorch_transforms_active()
    if is_functionalized or not (is_transformed or place.is_differentiated(x)):
        return multiply_by_operator(prepared, place, x)
    return apply_matmul(x, q, functools.partial(multiply_unwrapped, prepared, place))
