"""The quantizer by which diffusers loads, quantizes and saves fpq's weights."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from diffusers.configuration_utils import FrozenDict
from diffusers.models.modeling_utils import ModelMixin
from diffusers.quantizers import auto
from diffusers.quantizers.base import DiffusersQuantizer
from torch import Tensor

from ..._errors import Error
from ..._layers import Selection
from ...checkpoint import Entry, own
from ...checkpoint.entries import find_additions
from .. import integrations, quantization, saving
from ..adapters import attach_adapters, is_adapter_key
from ..entries import read_adapters, read_tensor
from .config import FpqConfig, Quantizer
from .conversions import list_keys, settle

Model = ModelMixin


class FpqQuantizer(Quantizer, DiffusersQuantizer):
    quantization_config: Any
    is_serializable = use_keep_in_fp32_modules = True

    def __init__(self, quantization_config: Any, **options: Any) -> None:
        super().__init__(quantization_config, **options)
        # These serve only while a model loads.
        self.entries: Mapping[str, Entry] = {}
        #: The keys that are not the model's, with the weight that each one starts.
        self.claims: dict[str, str | None] = {}
        self.selection: Selection | None = None

    def maybe_update_loaded_keys(
        self, loaded_keys: list[str], checkpoint_files: list[str]
    ) -> list[str]:
        if not self.pre_quantized:
            return loaded_keys
        self.entries = entries = own.read_files([*map(Path, checkpoint_files)])
        names = [name for name, entry in entries.items() if entry.scheme]
        additions = {
            e.name: e for name in names for e in find_additions(name, entries) if e
        }
        names = [name for name in names if name not in additions]
        self.claims = dict.fromkeys(filter(is_adapter_key, entries))
        for name in [*names, *additions]:
            self.claims |= dict.fromkeys([name, *list_keys(entries[name])])
        self.claims |= {list_keys(entries[name])[0]: name for name in names}
        return [key for key in loaded_keys if key not in self.claims] + names

    def maybe_update_state_dict(self, state_dict: dict[str, Any]) -> dict[str, Any]:
        """A weight goes on as a tensor with no memory, which diffusers gives a type."""
        state = {key: w for key, w in state_dict.items() if key not in self.claims}
        for name in filter(None, map(self.claims.get, state_dict)):
            entry = self.entries[name]
            blank = torch.empty(entry.shape, device="meta")
            state[name] = blank.mT if entry.transposed else blank
        return state

    def check_if_quantized_param(
        self, model: Any, param_value: Tensor, param_name: str, *_: Any, **__: Any
    ) -> bool:
        if self.selection:
            return param_name in self.selection.choices
        return param_value.is_meta

    def check_quantized_param_shape(
        self, name: str, wanted: Tensor, given: Tensor
    ) -> None:
        raise Error(
            f"tensor '{name}' has the shape {tuple(given.shape)}, but the model takes"
            f" {tuple(wanted.shape)}"
        )

    def create_quantized_param(
        self, model: Any, value: Tensor, name: str, device: Any, *_: Any, **__: Any
    ) -> Any:
        if self.selection:
            choice, layer = self.selection.choices[name], self.selection.layers[name]
            weight: Tensor = quantization.quantize_parameter(
                name, value.to(device), choice, layer.transposed
            )
        else:
            stored = read_tensor(name, self.entries, value.dtype)
            weight = settle(name, stored, torch.device(device))
        prefix, attribute = name.rpartition(".")[::2]
        setattr(model.get_submodule(prefix), attribute, weight)

    def _process_model_before_weight_loading(self, model: Any, **_: Any) -> None:
        if not self.pre_quantized:
            if self.quantization_config.format != "fpq":
                raise Error("diffusers loads fpq's own layout, and no other")
            self.selection = self.quantization_config.choose(model)

    def _process_model_after_weight_loading(self, model: Any, **_: Any) -> None:
        if self.selection:
            quantization.report(self.selection)
        if adapters := read_adapters(self.entries):
            attach_adapters(model, adapters)
        self.entries, self.claims, self.selection = {}, {}, None
        # diffusers takes this for a promise that `half` and `float` cannot work.
        del model.is_quantized
        integrations.connect(model)

    def _dequantize(self, model: Any) -> Any:
        quantization.dequantize_(model)
        model.hf_quantizer = self  # The caller removes it.
        return model

    def get_state_dict_and_metadata(
        self, state_dict: dict[str, Any], safe_serialization: bool = False
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        if not safe_serialization:
            raise Error(
                "a quantized model is saved as safetensors, and not as a pickle"
            )
        saving.verify_state(state_dict, {})
        return saving.flatten(saving.gather(state_dict).items())


auto.AUTO_QUANTIZER_MAPPING["fpq"] = FpqQuantizer
auto.AUTO_QUANTIZATION_CONFIG_MAPPING["fpq"] = FpqConfig


def connect(model: Any) -> None:
    model.hf_quantizer = FpqQuantizer(FpqConfig())
    model.register_to_config(quantization_config=FpqConfig().to_dict())


def disconnect(model: Any) -> None:
    if isinstance(vars(model).get("hf_quantizer"), FpqQuantizer):
        del model.hf_quantizer
        fields = {k: v for k, v in model.config.items() if k != "quantization_config"}
        model._internal_dict = FrozenDict(fields)


def list_rearranged(model: Any) -> list[str]:
    """Its checkpoints hold each parameter as the model does."""
    return []


def list_state(model: Any) -> Iterator[tuple[str, Tensor]]:
    state = model.state_dict()
    with torch.device("meta"):
        saving.verify_state(state, type(model).from_config(model.config).state_dict())
    return iter(saving.gather(state).items())


def write_companions(model: Any, folder: Path) -> None:
    """A model of diffusers' has no files but its configuration and weights."""


def get_config(model: Any) -> dict[str, Any]:
    config: dict[str, Any] = json.loads(model.to_json_string())
    return config | {"_class_name": type(model).__name__.removeprefix("FSDP")}
