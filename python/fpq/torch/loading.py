"""Any checkpoint that fpq reads, as a model of Transformers' or diffusers'."""

import dataclasses
import os
import warnings
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from .._activations import Activations, ActivationsLike, choose_activations
from .._errors import Error, Remark, expect
from .._operators.launch import get_element
from ..checkpoint import Checkpoint, Entry, open_checkpoint
from .entries import read_floats
from .integrations import HAS_TRANSFORMERS, LIBRARIES
from .weight import Encoded, Weight


@dataclasses.dataclass
class LazyTensor:
    """Transformers reads it by indexing, as it does a slice of a safetensors file."""

    entry: Entry

    def __getitem__(self, index: Any) -> Tensor:
        # For a quantized tensor, this stands for the placeholder of fpq's layout.
        return torch.empty(0) if self.entry.scheme else read_floats(self.entry)[index]


def find_class(config: Any, model_class: Any) -> Any:
    """Returns the class that was saved, unless another is asked for."""
    import transformers

    if model_class is None:
        saved = (
            getattr(transformers, name, None) for name in config.architectures or ()
        )
        model_class = next(filter(None, saved), transformers.AutoModelForCausalLM)
    if not hasattr(model_class, "_model_mapping"):
        kinds = type(config), type(config.get_text_config())
        wanted = getattr(model_class, "config_class", None)
        if wanted is None or wanted.model_type not in (k.model_type for k in kinds):
            raise Error(
                f"{model_class!r} is no model of the type '{config.model_type}'"
            )
        return model_class
    if type(config) not in model_class._model_mapping:
        raise Error(
            f"{model_class.__name__} has no model of the type '{config.model_type}';"
            " pass the right class as model_class"
        )
    return transformers.models.auto.auto_factory._get_model_class(
        config, model_class._model_mapping
    )


def verify_loading(checkpoint: Checkpoint, model: Any, found: dict[str, Any]) -> None:
    """Refuses a partial load, after which the libraries would use random weights."""
    if missing := sorted(found["missing_keys"]):
        raise Error(f"{checkpoint.path}: tensor '{missing[0]}' is missing")
    if mismatched := sorted(found["mismatched_keys"]):
        name, actual, wanted = mismatched[0]
        raise Error(
            f"{checkpoint.path}: tensor '{name}' has the shape {tuple(actual)}, but the"
            f" model takes {tuple(wanted)}"
        )
    if unused := sorted(k for k in found["unexpected_keys"] if k.endswith("weight")):
        warnings.warn(
            f"{checkpoint.path}: {type(model).__name__} has no place for {len(unused)}"
            f" of its weights, such as '{unused[0]}'",
            Remark,
            stacklevel=4,
        )


def read_config(checkpoint: Checkpoint, given: Mapping[str, Any]) -> Any:
    """Returns Transformers' configuration with these fields, and no quantizer."""
    import transformers

    fields = dict(given)
    fields.pop("quantization_config", None)
    if fields.get("model_type") not in transformers.CONFIG_MAPPING:
        raise Error(
            f"{checkpoint.path}:"
            " its config.json has no model_type that Transformers knows"
        )
    try:
        # JSON has no infinity, so Transformers has a spelling of its own.
        decoded = transformers.PreTrainedConfig._decode_special_floats(fields)
        return transformers.AutoConfig.for_model(**decoded)
    except Exception as error:  # Its checks of fields share no other base.
        raise Error(
            f"{checkpoint.path}: its config.json is not valid: {error}"
        ) from None


def load_into_transformers(
    checkpoint: Checkpoint, activations: ActivationsLike, dtype: Any, model_class: Any
) -> Any:
    import transformers

    from .integrations.config import FpqConfig

    config = read_config(checkpoint, checkpoint.config)
    model_class = find_class(config, model_class)
    if model_class.config_class is type(config.get_text_config()):
        config = config.get_text_config()

    entries = [
        dataclasses.replace(
            e, activations=choose_activations(activations, e.activations)
        )
        for e in checkpoint.values()
    ]
    chosen = Checkpoint(checkpoint.path, checkpoint.method, checkpoint.config, entries)
    config.quantization_config = FpqConfig()
    config.quantization_config.get_checkpoint = lambda: chosen
    try:
        model, found = model_class.from_pretrained(
            None,
            config=config,
            state_dict={entry.name: LazyTensor(entry) for entry in entries},
            dtype=dtype,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    except RuntimeError as error:
        raise Error(f"{checkpoint.path}: {error}") from None
    verify_loading(checkpoint, model, found)
    model.name_or_path = model.config.name_or_path = str(checkpoint.folder)
    if model.can_generate() and (checkpoint.folder / "generation_config.json").exists():
        model.generation_config = transformers.GenerationConfig.from_pretrained(
            checkpoint.folder
        )
    return model


def load_into_diffusers(
    checkpoint: Checkpoint, activations: ActivationsLike, dtype: Any, model_class: Any
) -> Any:
    if len(LIBRARIES) < 2 or checkpoint.method not in (None, "fpq"):
        raise Error(
            f"{checkpoint.path}: needs diffusers, and floats or fpq's own layout"
        )
    import diffusers

    name = str(checkpoint.config["_class_name"])
    if not (model_class := model_class or getattr(diffusers, name, None)):
        raise Error(f"{checkpoint.path}: diffusers has no class '{name}'")
    model, found = model_class.from_pretrained(
        checkpoint.folder, torch_dtype=dtype, output_loading_info=True
    )
    verify_loading(checkpoint, model, found)
    for w in model.parameters():
        if isinstance(w, Weight) and (encoded := w.get_encoded()):
            how = choose_activations(activations, w.activations)
            pieces = tuple(piece.with_activations(how) for piece in encoded.pieces)
            w.shared.contents = Encoded(pieces, encoded.transposed).pack(
                w.dtype, w.device
            )
    return model


def load(
    name: str | os.PathLike[str] | Checkpoint,
    *,
    activations: ActivationsLike = None,
    dtype: torch.dtype = torch.float32,
    device: torch.device | str = "cpu",
    model_class: Any = None,
) -> Any:
    """Loads a checkpoint as a Transformers or diffusers model, and returns it.

    Quantized weights stay quantized, and no float copy of them is made.

    Args:
        name: A folder, a file, the name of a model on the Hugging Face Hub, or an
            `fpq.Checkpoint`. See docs/checkpoints.md for the formats.
        activations: A scheme for the layers' inputs, or "stored" for the one that the
            checkpoint records. By default, inputs are not quantized.
        dtype: The dtype that the model computes in.
        device: The device to put the model on.
        model_class: A model class or an `Auto` class. The default is the class that
            `config.json` names, or else `AutoModelForCausalLM`.
    """
    if not HAS_TRANSFORMERS:
        raise Error("this needs Transformers: pip install 'fpq-mlir[torch]'")
    expect(model_class, type | None, "a class as model_class")
    try:
        dtype = getattr(torch, dtype, dtype) if isinstance(dtype, str) else dtype
        get_element(dtype)
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError, TypeError) as error:
        raise Error(f"cannot load on to the device {device!r}: {error}") from None
    opened = name if isinstance(name, Checkpoint) else open_checkpoint(name)
    checkpoint = opened.for_transformers()
    if activations == "stored":
        if not any(entry.activations for entry in checkpoint.values()):
            raise Error(f"{checkpoint.path}: stores no scheme for activations")
    elif Activations.get(activations) and not checkpoint.method:
        raise Error(
            f"{checkpoint.path}: has no quantized weights, to go with activations"
        )
    is_diffusers = "_class_name" in checkpoint.config
    load_into = load_into_diffusers if is_diffusers else load_into_transformers
    model = load_into(checkpoint, activations, dtype, model_class)
    return model.to(device)
