"""Low-rank adapters on a frozen quantized model, with no other library."""

import os
from typing import Any

import torch
from torch import nn
from torch.distributed.tensor import DTensor

from .. import checkpoint
from .._errors import Error, expect
from .._layers import Role
from .._rules import Patterns, Rules
from .adapters import (
    Adapter,
    add_adapter,
    attach_adapters,
    is_adapter_key,
    list_adapters,
)
from .entries import read_adapters
from .integrations import connect
from .layers import find_layers, is_called, is_conv1d, list_owners
from .quantization import is_quantized, verify_unsharded
from .saving import is_writing_process


def add_lora_(
    model: nn.Module,
    rank: int = 16,
    alpha: float | None = None,
    *,
    include: Patterns = None,
) -> nn.Module:
    """Freezes a quantized model, and adds trainable LoRA adapters to its layers.

    Each quantized linear layer gets a child module `lora`, with the parameters `down`
    and `up`. This does not need PEFT.

    Args:
        model: A model from `quantize_` or `load`. It is changed in place and returned.
        rank: The rank of each adapter.
        alpha: Each adapter's output is multiplied by `alpha / rank`. The default is
            `rank`.
        include: A regular expression or a list of names. Only the layers that match
            get adapters. An LM head that is tied to the embedding table gets one only
            if this names it.

    Example:
        model = fpq.torch.quantize_(nn.Sequential(nn.Linear(64, 64)), "nf4")
        fpq.torch.add_lora_(model, rank=8)
        optimizer = torch.optim.AdamW(p for p in model.parameters() if p.requires_grad)
    """
    verify_unsharded(model)
    expect(rank, int, "a whole number for the rank")
    expect(alpha, int | float | None, "a number for alpha")
    rules, owners = Rules("nf4", include=include), list_owners(model)
    layers = {}
    for name, layer in find_layers(model).items():
        # Its head comes first, as in the layer's names.
        owner = min(owners[name], key=lambda o: isinstance(o.module, nn.Embedding))
        is_named_head = layer.role is Role.TIED_HEAD and rules.asks_for(owner.prefix)
        is_taken = layer.role is Role.LINEAR and is_quantized(owner.tensor)
        if (is_taken or is_named_head) and is_called(model, owner):
            layers[owner.prefix] = owner.module
    if not layers or rank < 1:
        raise Error(
            "LoRA needs a positive rank, and a model that `quantize_` or `load` made"
        )
    rules.verify(layers)
    layers = {name: module for name, module in layers.items() if rules.choose(name)}
    if taken := sorted(layers.keys() & list_adapters(model)):
        raise Error(f"'{taken[0]}' has an adapter already; merge_lora_ takes it in")
    for name, parameter in model.named_parameters():
        if not is_adapter_key(name):
            parameter.requires_grad_(False)
    for module in layers.values():
        add_adapter(module, Adapter.create(module, rank, (alpha or rank) / rank))
    return model


def merge_lora_(model: nn.Module) -> nn.Module:
    """Merges the adapters from `add_lora_` into their weights, and removes them.

    The merged weights are floats, since rounding them to the old codes would lose most
    of what the adapters have learned. Call `quantize_` to quantize them again.

    Args:
        model: A model with adapters. It is changed in place and returned.
    """
    verify_unsharded(model)
    if not (adapters := list_adapters(model)):
        raise Error("the model has no adapters of add_lora_'s")
    for name, adapter in adapters.items():
        layer: Any = model.get_submodule(name)
        with torch.no_grad():
            change, w = adapter.get_product(), layer.weight
            merged = w.float() + (change.T if is_conv1d(layer) else change)
        layer.weight = nn.Parameter(merged.to(w.dtype), requires_grad=False)
        adapter.remove_from(layer)
    connect(model)
    return model


def save_lora(model: nn.Module, path: str | os.PathLike[str]) -> None:
    """Saves only the adapters from `add_lora_`, without the model's weights.

    Under FSDP2, every process must call this function.

    Args:
        model: A model with adapters.
        path: The `.safetensors` file or folder to write.
    """
    expect(model, nn.Module, "a torch.nn.Module")
    state = {key: w for key, w in model.state_dict().items() if is_adapter_key(key)}
    if not state:
        raise Error("the model has no adapters of add_lora_'s")
    whole = {
        k: w.full_tensor() if isinstance(w, DTensor) else w for k, w in state.items()
    }
    if is_writing_process(state):
        checkpoint.save(path, whole)


def load_lora_(model: nn.Module, path: str | os.PathLike[str]) -> nn.Module:
    """Freezes a model, and adds the adapters that `save_lora` saved.

    Args:
        model: The base model. It is changed in place and returned.
        path: The file or folder that `save_lora` wrote.
    """
    verify_unsharded(model)
    if not (state := read_adapters(checkpoint.open_checkpoint(path))):
        raise Error(f"{os.fspath(path)}: holds no adapters of add_lora_'s")
    attach_adapters(model, state)
    connect(model)
    return model
