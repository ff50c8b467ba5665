"""The quantizer by which Transformers loads, quantizes and saves fpq's weights."""

import copy
import inspect
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
import transformers
from packaging.version import Version
from torch import Tensor
from transformers import PreTrainedModel
from transformers.core_model_loading import ConversionOps
from transformers.dynamic_module_utils import custom_object_save
from transformers.integrations import moe
from transformers.quantizers.auto import (
    register_quantization_config,
    register_quantizer,
)
from transformers.quantizers.base import HfQuantizer

from ..._errors import Error
from ..._layers import Selection
from ...checkpoint import Entry, own
from .. import integrations, quantization, saving
from ..adapters import attach_adapters, list_adapters
from ..entries import read_adapters
from ..layers import list_owners
from ..weight import Weight
from ..weight.functions import grouped_mm, implements
from .config import FpqConfig, Quantizer
from .conversions import (
    IGNORED,
    Loader,
    get_conversions,
    list_converted,
    revert,
    stack_unknown_experts,
)

Model = PreTrainedModel
MIN_VERSION = Version("5.27")

register_quantization_config("fpq")(FpqConfig)
# Transformers' experts call this where PyTorch has no grouped matmul of its own.
if hasattr(moe, "_grouped_mm_fallback"):
    implements(torch.ops.transformers.grouped_mm_fallback)(grouped_mm)


class Quantize(ConversionOps):
    """Quantizes each weight as it arrives, so that the floats are never all held."""

    def __init__(self, quantizer: "FpqQuantizer") -> None:
        self.quantizer = quantizer

    def convert(self, input_dict: dict[str, Any], *_: Any, **options: Any) -> Any:
        tensors = {k: v[0] if isinstance(v, list) else v for k, v in input_dict.items()}
        return {
            name: self.quantizer.quantize(options["model"], name, tensor)
            for name, tensor in tensors.items()
        }


@register_quantizer("fpq")
class FpqQuantizer(Quantizer, HfQuantizer):
    quantization_config: FpqConfig

    def __init__(self, quantization_config: FpqConfig, **options: Any) -> None:
        super().__init__(quantization_config, **options)
        #: Those that made the model from its checkpoint, once it has been saved.
        self.conversions: list[Any] | None = None
        # The rest serves only while a model loads.
        self.entries: Mapping[str, Entry] = {}
        self.loader: Loader | None = None
        self.stacking: list[Any] = []
        self.selection: Selection | None = None
        #: For each name of a weight to quantize, its name in the selection.
        self.pending: dict[str, str] = {}

    def is_serializable(self, *_: Any, **__: Any) -> bool:
        return True

    def validate_environment(self, *arguments: Any, **options: Any) -> None:
        # Earlier versions neither tell a quantizer the model, nor ask it for types.
        if Version(transformers.__version__).release < MIN_VERSION.release:
            raise Error(
                f"loading needs Transformers {MIN_VERSION} or later, but"
                f" {transformers.__version__} is installed"
            )
        super().validate_environment(*arguments, **options)

    def update_attn_implementation(self, config: Any) -> Any:
        """No other hook sees the configuration before the model is built."""
        if getattr(config, "distributed_config", None):
            raise Error(
                "from_pretrained cannot shard a quantized model; call fully_shard on it"
            )
        own.remove_guard(vars(config))
        return config

    def _process_model_before_weight_loading(
        self, model: Any, checkpoint_files: list[str] | None = None, **_: Any
    ) -> None:
        config = self.quantization_config
        if not self.pre_quantized:
            self.selection = config.choose(model)
            owners = list_owners(model)
            # Weights that share a scale wait until all of them have arrived.
            grouped = {name for group in self.selection.groups for name in group}
            self.pending = {
                owner.name: name
                for name in self.selection.choices
                for owner in owners[name]
                if name not in grouped
            }
        elif config.get_checkpoint:
            self.entries = config.get_checkpoint()
        elif checkpoint_files:
            self.entries = own.read_files([*map(Path, checkpoint_files)])

    def update_weight_conversions(self, weight_conversions: Any, model: Any) -> Any:
        if not self.entries:
            return weight_conversions
        ignored = model._keys_to_ignore_on_load_unexpected or ()
        model._keys_to_ignore_on_load_unexpected = {*ignored, f"^{IGNORED}$"}
        self.stacking = stack_unknown_experts(model, self.entries)
        weight_conversions = [*weight_conversions, *self.stacking]
        self.loader = Loader(model, weight_conversions, self.entries)
        return [self.loader, *weight_conversions]

    def get_new_dtype(self, converter: Any, param: Any, dtype: Any) -> Any:
        return dtype

    def param_needs_quantization(self, model: Any, param_name: str, **_: Any) -> bool:
        return param_name in self.pending

    def param_element_size(self, model: Any, param_name: str, param: Tensor) -> float:
        """For a `device_map` that is worked out from the sizes."""
        scheme = None
        if self.selection and param_name in self.pending:
            scheme = self.selection.choices[self.pending[param_name]].weights
        elif self.loader and param_name in self.loader.sources:
            entry = self.entries.get(self.loader.sources[param_name][0][0])
            scheme = entry.scheme if entry else None
        return scheme.bits_per_weight / 8 if scheme else param.element_size()

    def get_quantize_ops(self) -> Quantize:
        return Quantize(self)

    def quantize(self, model: Any, name: str, tensor: Tensor) -> Tensor:
        """Leaves a bad tensor to later checks, since Transformers hides errors here."""
        key = self.pending.pop(name, None)
        if not self.selection or not key:
            return tensor
        if tensor.shape != model.get_parameter(name).shape:
            return tensor
        choice, layer = self.selection.choices[key], self.selection.layers[key]
        try:
            return quantization.quantize_parameter(
                name, tensor, choice, layer.transposed
            )
        except Error:
            return tensor

    def _process_model_after_weight_loading(self, model: Any, **_: Any) -> None:
        if selection := self.selection:
            for name in list(selection.choices):
                if not getattr(model.get_parameter(name), "_is_hf_initialized", False):
                    selection.leave(name, "new layers, which are still to be trained")
            quantization.round_to_nearest(model, selection)
            quantization.report(selection)
        adapters = read_adapters(self.entries)
        if adapters and (loader := self.loader):
            attach_adapters(model, adapters, lambda name: loader.names.resolve(name)[0])
        if self.stacking:
            # Transformers alone could not load the experts if they were saved apart.
            used = model._weight_conversions
            model._weight_conversions = [c for c in used if c not in self.stacking]
        self.entries, self.loader, self.selection, self.pending = {}, None, None, {}
        self.quantization_config.get_checkpoint = None
        # Transformers takes this for a promise that `half` and `float` cannot work.
        del model.is_quantized
        integrations.connect(model)

    def _dequantize(self, model: Any, dtype: Any = None) -> Any:
        quantization.dequantize_(model)
        # With no argument it is the configuration's type, which `to` does not update.
        return model if dtype in (None, model.config.dtype) else model.to(dtype)

    def get_state_dict_and_metadata(self, model: Any) -> Any:
        # `save_pretrained` replaces its own argument `state_dict` with this result, and
        # does not pass it here. It is what the Trainer has gathered, or an average.
        frame = inspect.currentframe()
        state = frame and frame.f_back and frame.f_back.f_locals.get("state_dict")
        if getattr(model, "_hf_peft_config_loaded", False):
            return state, {}  # Only the adapters are saved.
        has_codes = any(map(saving.is_quantized, model.parameters()))
        if not has_codes and not list_adapters(model):
            quantization.dequantize_(model)  # Merging has left no codes.
            return state, {}
        flattened = saving.flatten(list_state(model, state))
        # They are undone now, and would not suit the parts.
        self.conversions, model._weight_conversions = list_conversions(model), []
        unshare_config(model)
        model.config.quantization_config = self.quantization_config
        own.add_guard(vars(model.config))
        return flattened


def unshare_config(model: Any) -> None:
    """Copies its configuration, which a model in floats may be built on as well."""
    copies: dict[int, Any] = {}
    copy.deepcopy(model.config, copies)
    for module in model.modules():
        if "config" in vars(module):
            module.config = copies.get(id(module.config), module.config)


def connect(model: Any) -> None:
    if not isinstance(getattr(model, "hf_quantizer", None), FpqQuantizer):
        model.hf_quantizer = FpqQuantizer(FpqConfig())
    for module in model.modules():
        config = getattr(module, "config", None)
        holds_weights = any(isinstance(w, Weight) for w in module.parameters(False))
        # The other choice, a copy of the experts for each token, would decode them all.
        if holds_weights and getattr(config, "_experts_implementation", None) == "auto":
            config._experts_implementation_internal = "grouped_mm"  # type: ignore[union-attr]


def disconnect(model: Any) -> None:
    if isinstance(quantizer := getattr(model, "hf_quantizer", None), FpqQuantizer):
        conversions = list_conversions(model)
        quantizer.remove_quantization_config(model)  # type: ignore[no-untyped-call]
        model._weight_conversions = conversions
        own.remove_guard(vars(model.config))


def list_conversions(model: Any) -> list[Any]:
    quantizer = getattr(model, "hf_quantizer", None)
    if isinstance(quantizer, FpqQuantizer) and quantizer.conversions is not None:
        return quantizer.conversions
    return get_conversions(model)


def list_rearranged(model: Any) -> list[str]:
    return list_converted(model, list_conversions(model))


def verify_loadable(model: Any) -> None:
    """Loading builds the model from its configuration, and then fills that in."""
    try:
        with torch.device("meta"):
            expected = type(model)(copy.deepcopy(model.config)).state_dict()
    except TypeError:
        return  # Its class takes more arguments, which `from_pretrained` passes on.
    saving.verify_state(model.state_dict(), expected)


def list_state(
    model: Any, state: Mapping[str, Tensor] | None = None
) -> Iterator[tuple[str, Tensor]]:
    """Returns what a checkpoint of the model holds, with each tied tensor once."""
    verify_loadable(model)
    state = dict(model.state_dict() if state is None else state)
    tied = model.get_expanded_tied_weights_keys(all_submodels=True)
    for alias, name in tied.items():
        has_both = alias in state and name in state
        if has_both and saving.are_tied(state[alias], state[name]):
            del state[alias]
    for name in model._keys_to_ignore_on_save or ():
        state.pop(name, None)
    return revert(model, list_conversions(model), saving.gather(state))


def write_companions(model: Any, folder: Path) -> None:
    # As in Transformers, custom code goes along, and the configuration names it.
    for owner in (model, model.config):
        if owner._auto_class is not None:
            custom_object_save(owner, folder, config=model.config)
    if model.can_generate():
        model.generation_config.to_json_file(folder / "generation_config.json")


def get_config(model: Any) -> dict[str, Any]:
    """Returns what `config.json` is to hold."""
    config: dict[str, Any] = json.loads(model.config.to_json_string())
    own.remove_guard(config)
    return config | {
        "architectures": [type(model).__name__.removeprefix("FSDP")],
        "dtype": str(model.dtype).removeprefix("torch."),
    }
