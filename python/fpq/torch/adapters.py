"""The adapter that `add_lora_` puts on a model's own linear layer."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from .._errors import Error
from .layers import is_conv1d

KEY = re.compile(r"(?P<layer>.*?)\.?\blora\.(down|up|scaling)")


class Adapter(nn.Module):
    """Computes `scaling * x @ down.T @ up.T`."""

    scaling: Tensor

    def __init__(self, down: Tensor, up: Tensor, scaling: Tensor) -> None:
        super().__init__()
        self.down, self.up = nn.Parameter(down), nn.Parameter(up)
        self.register_buffer("scaling", scaling)

    @classmethod
    def create(cls, layer: Any, rank: int, scaling: float) -> "Adapter":
        """Creates an adapter whose product is zero, so the model is unchanged."""
        (rows, length), device = get_row_shape(layer), layer.weight.device
        return cls(
            torch.randn(rank, length, device=device) * length**-0.5,
            torch.zeros(rows, rank, device=device),
            torch.tensor(scaling, device=device),
        )

    def forward(self, x: Tensor) -> Tensor:
        for factor in (self.down, self.up):
            x = nn.functional.linear(x, factor.to(x.dtype))
        return self.scaling * x

    def get_product(self) -> Tensor:
        return self.scaling.float() * self.up.float() @ self.down.float()

    def remove_from(self, layer: nn.Module) -> None:
        del layer.lora
        for key, hook in list(layer._forward_hooks.items()):
            if hook is apply_adapter:
                del layer._forward_hooks[key]


def get_row_shape(layer: Any) -> tuple[int, ...]:
    shape = tuple(layer.weight.shape)
    return shape[::-1] if is_conv1d(layer) else shape


def apply_adapter(layer: Any, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
    change: Tensor = layer.lora(inputs[0])
    return output + change.to(output.dtype)


def add_adapter(layer: nn.Module, adapter: Adapter) -> None:
    if not isinstance(getattr(layer, "lora", None), Adapter):
        layer.register_forward_hook(apply_adapter, prepend=True)
    layer.add_module("lora", adapter.train(layer.training))


def list_adapters(model: nn.Module) -> dict[str, Adapter]:
    """Returns them by the names of their layers."""
    return {
        name.rpartition(".")[0]: module
        for name, module in model.named_modules()
        if isinstance(module, Adapter)
    }


def is_adapter_key(key: str) -> bool:
    return bool(KEY.fullmatch(key))


def attach_adapters(
    model: nn.Module, state: Mapping[str, Tensor], rename: Callable[[str], str] = str
) -> None:
    """Freezes a model, and gives it stored adapters. `rename` finds their weights."""
    adapters = {}
    for name in {match["layer"] for match in map(KEY.fullmatch, state) if match}:
        keys = [f"{name}.lora.{each}".lstrip(".") for each in ("down", "up", "scaling")]
        if missing := [key for key in keys if key not in state]:
            raise Error(f"tensor '{missing[0]}' is missing")
        try:
            layer = model.get_submodule(rename(f"{name}.weight").rpartition(".")[0])
        except AttributeError:
            raise Error(f"the model has no layer '{name}', for its adapter") from None
        down, up, scaling = (state[key] for key in keys)
        is_linear = isinstance(layer, nn.Linear) or is_conv1d(layer)
        if not is_linear or get_row_shape(layer) != (*up.shape[:1], *down.shape[1:]):
            raise Error(f"the adapter of '{name}' does not fit the model's layer")
        adapters[layer] = Adapter(down, up, scaling).to(next(layer.parameters()).device)
    model.requires_grad_(False)
    for layer, adapter in adapters.items():
        add_adapter(layer, adapter)
