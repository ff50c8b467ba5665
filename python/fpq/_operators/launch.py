"""Calls a kernel on PyTorch's tensors, where they are."""

import contextlib
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .._arrays import Place, find_place, get_torch_host
from .._errors import Error

ELEMENTS = {torch.float32: "f32", torch.bfloat16: "bf16", torch.float16: "f16"}
IS_CPU = operator.attrgetter("is_cpu")


def get_element(dtype: torch.dtype) -> str:
    if dtype not in ELEMENTS:
        raise Error(f"expected float32, bfloat16 or float16, but got {dtype}")
    return ELEMENTS[dtype]


def refuse_tangents(*tensors: Tensor | None) -> None:
    """Refuses forward-mode AD, whose tangents a custom op would silently drop."""
    # Outside a dual level there are no tangents, and looking for one is slow.
    if forward_ad._current_level < 0:
        return
    for tensor in tensors:
        if tensor is not None and forward_ad.unpack_dual(tensor).tangent is not None:
            raise Error("a quantized layer has no forward-mode derivative")


def select_device(device: torch.device) -> Any:
    return (
        torch.cuda.device(device) if device.type == "cuda" else contextlib.nullcontext()
    )


def call(
    place: Place, find_kernel: Any, key: Any, arguments: Sequence[Tensor]
) -> Tensor:
    kernel = find_kernel(key, place.target)
    tensor: Tensor = place.take(place.call(kernel, [*map(place.lend, arguments)])[0])
    return tensor


def launch(find_kernel: Any, key: Any, arguments: Sequence[Tensor]) -> Tensor:
    if all(map(IS_CPU, arguments)):
        return call(get_torch_host(), find_kernel, key, arguments)
    device = arguments[0].device
    if any(tensor.device != device for tensor in arguments):
        raise Error(f"expected all tensors on {device}, but some are elsewhere")
    with select_device(device):
        return call(find_place(arguments[0]), find_kernel, key, arguments)
