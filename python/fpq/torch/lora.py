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
    """Freezes a quantized model, and gives its linear layers adapters to train.

    Args:
        model: What `quantize_` or `load` made. It is returned.
        rank: That of each adapter, which becomes the child `lora` of its layer.
        alpha: The adapter's result is multiplied by `alpha / rank`, by default 1.
        include: A regular expression or a list of names, for the only layers to take.
            A head that is tied to the embedding table is taken only if it is named.
    """
    verify_unsharded(model)
    expect(rank, int, "a whole number for the rank")
    expect(alpha, int | float | None, "a number for alpha")
    if list_adapters(model):
        raise Error("the model has adapters already; merge_lora_ takes them in")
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
    model.requires_grad_(False)
    for name, module in layers.items():
        if rules.choose(name):
            add_adapter(module, Adapter.create(module, rank, (alpha or rank) / rank))
    return model


def merge_lora_(model: nn.Module) -> nn.Module:
    """Adds each adapter to its layer's decoded weight, and removes the adapter.

    Those weights become floats, since rounding would lose most of what an adapter
    has learned. `quantize_` rounds them again.

    Args:
        model: A model with adapters. It is returned.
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
    """Writes only the adapters. Under FSDP2, every process must call it.

    Args:
        model: A model with adapters.
        path: A `.safetensors` file or a folder.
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
    """Freezes a model, and gives it saved adapters.

    Args:
        model: Any module. It is returned.
        path: What `save_lora` wrote.
    """
    verify_unsharded(model)
    if not (state := read_adapters(checkpoint.open_checkpoint(path))):
        raise Error(f"{os.fspath(path)}: holds no adapters of add_lora_'s")
    attach_adapters(model, state)
    connect(model)
    return model
