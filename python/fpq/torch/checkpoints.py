"""Transformers' models, straight from a quantized checkpoint."""

import collections
import dataclasses
import os
import re
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import nn

from .._activations import Activations, ActivationsLike, choose_activations
from .._arrays import get_torch_host
from .._errors import Error, Remark
from .._tensor import stack
from ..checkpoint import Checkpoint, Entry, open_checkpoint
from ..checkpoint.entries import BRANCH
from .swap import is_transposed, list_weights, replace
from .weight import Weight

ONE_EXPERT = re.compile(
    r"(.*experts)\.(\d+)\.(gate_proj|up_proj|down_proj|w[123])\.weight"
)
MIXTRAL_NAMES = {"w1": "gate_proj", "w3": "up_proj", "w2": "down_proj"}


def build_empty(checkpoint: Checkpoint, dtype: torch.dtype, model_class: Any) -> Any:
    """Parameters have no memory, but buffers such as RoPE's have their values."""
    import transformers

    fields = dict(checkpoint.config)
    fields.pop("quantization_config", None)
    if fields.get("model_type") not in transformers.CONFIG_MAPPING:
        raise Error(
            f"{checkpoint.path}:"
            " its config.json has no model_type that Transformers knows"
        )

    def move_to_meta(
        module: nn.Module, name: str, parameter: nn.Parameter | None
    ) -> nn.Parameter | None:
        return (
            None
            if parameter is None or parameter.is_meta
            else nn.Parameter(parameter.to("meta"))
        )

    config = transformers.AutoConfig.for_model(**fields)
    # PyTorch uses what the hook returns, though its annotation says None.
    with torch.nn.modules.module.register_module_parameter_registration_hook(
        cast(Callable[..., None], move_to_meta)
    ):
        model = (model_class or transformers.AutoModelForCausalLM).from_config(
            config, dtype=dtype
        )
    if (checkpoint.folder / "generation_config.json").exists():
        model.generation_config = transformers.GenerationConfig.from_pretrained(
            checkpoint.folder
        )
    return model


def stack_experts(name: str, experts: Mapping[int, Entry]) -> Entry:
    if missing := set(range(len(experts))) - experts.keys():
        raise Error(f"expert {min(missing)} of tensor '{name}' is missing")
    entries = [experts[index] for index in range(len(experts))]
    first, how = entries[0], entries[0].activations
    if how and how.scale is not None:
        # One scale serves all their inputs, so it is the one that clips none.
        widest = min if "divisor" in how.scheme else max
        scales = (
            e.activations.scale
            for e in entries
            if e.activations and e.activations.scale
        )
        how = dataclasses.replace(how, scale=widest(scales))

    def read() -> Any:
        tensors = [entry.read() for entry in entries]
        return stack(tensors) if first.scheme else np.stack(tensors)

    return dataclasses.replace(
        first, name=name, shape=(len(entries), *first.shape), read=read, activations=how
    )


def rename(checkpoint: Checkpoint, model: Any) -> dict[str, Entry]:
    """Returns the tensors by the model's names for them."""
    from transformers.conversion_mapping import get_model_conversion_mapping
    from transformers.core_model_loading import WeightRenaming, apply_renamings

    renamings = [
        r for r in get_model_conversion_mapping(model) if isinstance(r, WeightRenaming)
    ]
    modules, entries = dict(model.named_modules(remove_duplicate=False)), {}
    experts: dict[str, dict[int, Entry]] = collections.defaultdict(dict)
    for name, entry in checkpoint.items():
        if name.rpartition(".")[0] not in modules:
            name = apply_renamings(name, renamings)
        if name.partition(".")[0] not in modules:
            prefix = f"{model.base_model_prefix}."
            name = (
                name.removeprefix(prefix) if name.startswith(prefix) else prefix + name
            )
        if (match := ONE_EXPERT.fullmatch(name)) and name.removesuffix(
            ".weight"
        ) not in modules:
            experts[f"{match[1]}.{MIXTRAL_NAMES.get(match[3], match[3])}"][
                int(match[2])
            ] = entry
        else:
            entries[name] = entry
    return entries | {
        name: stack_experts(name, group) for name, group in experts.items()
    }


@dataclasses.dataclass
class Loader:
    model: Any
    path: Path
    entries: dict[str, Entry]
    activations: ActivationsLike
    dtype: torch.dtype
    device: torch.device
    weights: dict[int, Weight] = dataclasses.field(default_factory=dict)

    def verify_shape(
        self, entry: Entry, shape: tuple[int, ...], actual: tuple[int, ...]
    ) -> None:
        if tuple(shape) != actual:
            raise Error(
                f"{self.path}: tensor '{entry.name}' has the shape {actual},"
                f" but the model takes {tuple(shape)}"
            )

    def fill_in_ties(self) -> None:
        """A tied weight is stored under one of its names."""
        groups = collections.defaultdict(list)
        for name, parameter in self.model.named_parameters(remove_duplicate=False):
            groups[id(parameter)].append(name)
        for names in groups.values():
            for stored in [name for name in names if name in self.entries][:1]:
                self.entries |= {
                    name: self.entries[stored]
                    for name in names
                    if name not in self.entries
                }

    def get_weight(self, entry: Entry) -> Weight:
        if id(entry) not in self.weights:
            how = choose_activations(self.activations, entry.activations)
            self.weights[id(entry)] = Weight(
                entry.read(), how, self.dtype, self.device, entry.hadamard
            )
        return self.weights[id(entry)]

    def find_pieces(self, name: str) -> list[str]:
        apart = [
            name.replace("gate_up_proj", half) for half in ("gate_proj", "up_proj")
        ]
        pieces = [name] if name in self.entries else apart
        return pieces if all(piece in self.entries for piece in pieces) else []

    def swap_layers(self) -> None:
        for prefix, layer in list(self.model.named_modules(remove_duplicate=False)):
            pieces = {
                attribute: self.find_pieces(f"{prefix}.{attribute}")
                for attribute in list_weights(layer)
            }
            if not pieces or not all(
                names and all(self.entries[n].scheme for n in names)
                for names in pieces.values()
            ):
                continue
            weights = {}
            for attribute, names in pieces.items():
                w = getattr(layer, attribute)
                *experts, n, k = (w.mT if is_transposed(layer) else w).shape
                for name in names:
                    entry = self.entries[name]
                    self.verify_shape(
                        entry, (*experts, n // len(names), k), entry.shape
                    )
                    weights[name.rpartition(".")[2]] = self.get_weight(entry)
            self.add_refinements(prefix, replace(self.model, prefix, weights))

    def add_refinements(self, prefix: str, layer: Any) -> None:
        if entry := self.entries.get(f"{prefix}.smoothing"):
            self.verify_shape(entry, (layer.in_features,), entry.shape)
            layer.smoothing = self.read_floats(entry).to(self.device, self.dtype)
        names = [prefix + factor for factor in BRANCH]
        if not self.entries.keys() & names:
            return
        for name in set(names) - self.entries.keys():
            raise Error(f"{self.path}: tensor '{name}' is missing")
        down, up = (self.entries[name] for name in names)
        self.verify_shape(down, (up.shape[-1], layer.in_features), down.shape)
        self.verify_shape(up, (layer.out_features, up.shape[-1]), up.shape)
        layer.down, layer.up = (
            Weight(entry.read(), None, self.dtype, self.device) for entry in (down, up)
        )

    def read_floats(self, entry: Entry) -> torch.Tensor:
        array = entry.read()
        if entry.scheme:
            warnings.warn(
                (
                    f"'{entry.name}' is decoded to floats,"
                    " since no layer of fpq's takes it"
                ),
                Remark,
                stacklevel=2,
            )
            array = (
                array.dequantize().swapaxes(-1, -2)
                if entry.transposed
                else array.dequantize()
            )
        tensor: torch.Tensor = get_torch_host().upload(array)
        return tensor

    def load_floats(self) -> None:
        loaded: dict[int, torch.Tensor] = {}
        for prefix, layer in self.model.named_modules(remove_duplicate=False):
            for attribute, old in [
                *layer.named_parameters(recurse=False),
                *layer.named_buffers(recurse=False),
            ]:
                name = f"{prefix}.{attribute}".replace(
                    "experts.source.", "experts."
                ).lstrip(".")
                entries = [self.entries[piece] for piece in self.find_pieces(name)]
                if not entries and old.is_meta:
                    raise Error(f"{self.path}: tensor '{name}' is missing")
                if not entries:
                    setattr(layer, attribute, old.to(self.device))
                    continue
                if id(entries[0]) not in loaded:
                    tensors = [*map(self.read_floats, entries)]
                    new = torch.cat(tensors, -2) if len(tensors) > 1 else tensors[0]
                    self.verify_shape(entries[0], old.shape, tuple(new.shape))
                    new = new.to(self.device, old.dtype)
                    loaded[id(entries[0])] = (
                        nn.Parameter(new) if isinstance(old, nn.Parameter) else new
                    )
                setattr(layer, attribute, loaded[id(entries[0])])


def load(
    name: str | os.PathLike[str],
    *,
    activations: ActivationsLike = None,
    dtype: torch.dtype = torch.float32,
    device: torch.device | str = "cpu",
    model_class: Any = None,
) -> Any:
    """Returns a checkpoint's model, with no float copy of a quantized weight.

    `activations` is a scheme, or "stored" for the checkpoint's own. `model_class`
    is one of Transformers' `Auto` classes, by default that of language models.
    """
    checkpoint = open_checkpoint(name).for_transformers()
    if activations == "stored" and not any(
        entry.activations for entry in checkpoint.values()
    ):
        raise Error(f"{checkpoint.path}: stores no scheme for activations")
    if (
        Activations.get(None if activations == "stored" else activations)
        and not checkpoint.method
    ):
        raise Error(
            f"{checkpoint.path}: has no quantized weights, to go with activations"
        )
    model = build_empty(checkpoint, dtype, model_class)
    loader = Loader(
        model,
        checkpoint.path,
        rename(checkpoint, model),
        activations,
        dtype,
        torch.device(device),
    )
    loader.fill_in_ties()
    loader.swap_layers()
    loader.load_floats()
    return model.eval()
