"""Calls a kernel on PyTorch's tensors, where they are."""

import contextlib
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from .._arrays import find_place
from .._errors import Error

ELEMENTS = {torch.float32: "f32", torch.bfloat16: "bf16", torch.float16: "f16"}


def get_element(dtype: torch.dtype) -> str:
    if dtype not in ELEMENTS:
        raise Error(f"expected float32, bfloat16 or float16, but got {dtype}")
    return ELEMENTS[dtype]


def refuse_tangents(*tensors: Tensor | None) -> None:
    """A custom op would drop the tangents of forward-mode AD in silence."""
    for tensor in tensors:
        if tensor is not None and unpack_dual(tensor).tangent is not None:
            raise Error("a quantized layer has no forward-mode derivative")


def select_device(device: torch.device) -> Any:
    return (
        torch.cuda.device(device) if device.type == "cuda" else contextlib.nullcontext()
    )


def launch(find_kernel: Any, key: Any, arguments: Sequence[Tensor]) -> Tensor:
    device = arguments[0].device
    if any(tensor.device != device for tensor in arguments):
        raise Error(f"expected all tensors on {device}, but some are elsewhere")
    with select_device(device):
        place = find_place(arguments[0])
        (result,) = place.call(
            find_kernel(key, place.target), [*map(place.lend, arguments)]
        )
    tensor: Tensor = place.take(result)
    return tensor
