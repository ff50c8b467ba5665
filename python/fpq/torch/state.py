"""Lets `load_state_dict` take a weight as its parts, which is how files hold it.

The Trainer resumes so, and fpq 0.1 had its state dicts in that form.
"""

import dataclasses
import functools
from typing import Any

from torch import Tensor, nn

from .._arrays import to_numpy
from .._errors import Error, make_printable
from .._scheme import Scheme
from .._tensor import QuantizedTensor
from ..checkpoint import Entry, own
from .adapters import Adapter
from .entries import describe_weight, read_tensor
from .weight import Weight


def take_entry(state: dict[str, Any], entry: Entry) -> Entry | None:
    """Removes from `state` what stands for `entry`, and returns it if it is whole."""
    if not entry.scheme:
        floats = state.pop(entry.name, None)
        return None if floats is None else Entry.wrap(entry.name, floats)

    def take(part: str) -> Tensor | None:
        tensor: Tensor | None = state.pop(f"{own.get_stored_name(entry)}.{part}", None)
        return tensor

    parts = [take(part.name) for part in entry.scheme.get_parts(entry.shape)]
    if (spelling := take("scheme")) is not None:
        scheme = Scheme(bytes(spelling.tolist()).decode())
        if scheme != entry.scheme:
            raise Error(f"the state has {scheme}, but the model has {entry.scheme}")
        entry = dataclasses.replace(entry, hadamard=int(take("hadamard") or 1))
    if (scale := take("activation_scale")) is not None and entry.activations:
        how = dataclasses.replace(entry.activations, scale=scale.item())
        entry = dataclasses.replace(entry, activations=how)
    order = state.pop(entry.name + own.ORDER, None) if entry.reordered else None
    if any(part is None for part in parts) or (entry.reordered and order is None):
        return None
    arrays = [*map(to_numpy, parts)]
    read = functools.partial(QuantizedTensor, entry.scheme, entry.shape, arrays, order)  # type: ignore[arg-type]
    return dataclasses.replace(entry, read=read)


def assemble_weight(state: dict[str, Any], name: str, weight: Weight) -> None:
    if isinstance(given := state.get(name), Tensor):
        if given.shape != (0,):
            return
        del state[name]  # The placeholder of fpq's layout.
    taken = [take_entry(state, entry) for entry in describe_weight(name, weight) or ()]
    if taken and all(taken):
        entries = {entry.name: entry for entry in taken if entry}
        state[name] = read_tensor(name, entries, weight.dtype)


def migrate_adapter(state: dict[str, Any], prefix: str, adapter: Adapter) -> None:
    """In fpq 0.1, an adapter had its layer's name, and held that layer as `base`."""
    if f"{prefix}down" not in state:
        return
    state[f"{prefix}lora.scaling"] = adapter.scaling
    for key in [key for key in state if key.startswith(prefix)]:
        name = key.removeprefix(prefix)
        name = f"lora.{name}" if name in ("down", "up") else name.removeprefix("base.")
        state[prefix + name] = state.pop(key)


def assemble_weights(
    layer: nn.Module, state: dict[str, Any], prefix: str, *arguments: Any
) -> None:
    errors: list[str] = arguments[-1]
    if isinstance(adapter := getattr(layer, "lora", None), Adapter):
        migrate_adapter(state, prefix, adapter)
    for attribute, weight in layer.named_parameters(recurse=False):
        if isinstance(weight, Weight):
            try:
                assemble_weight(state, prefix + attribute, weight)
            except Error as error:
                errors.append(f"{make_printable(prefix + attribute)}: {error}")


def accept_parts(layer: nn.Module) -> None:
    hooks = layer._load_state_dict_pre_hooks.values()
    if all(getattr(each, "hook", None) is not assemble_weights for each in hooks):
        layer.register_load_state_dict_pre_hook(assemble_weights)
