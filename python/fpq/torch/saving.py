"""Writes a quantized model."""

import os
import tempfile
import types
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torch import nn

from .._errors import Remark
from .._output import Outputs
from .._types import F32
from ..checkpoint import Entry, writer
from .weight import Weight


def list_entries(model: nn.Module) -> Iterator[Entry]:
    """A tied weight comes once."""
    seen = set()
    for prefix, layer in model.named_modules():
        if isinstance(layer, Weight):
            owner = model.get_submodule(prefix.rpartition(".")[0])
            shape = tuple(layer.shape)
            size = layer.scheme.count_bytes(shape)
            transposed = getattr(owner, "transposed", False)
            yield Entry(
                prefix,
                shape,
                layer.scheme,
                F32,
                size,
                layer.unpack,
                transposed and prefix.endswith(("weight", "_proj")),
                layer.activations,
                hadamard=layer.hadamard,
            )
            continue
        for attribute, tensor in [
            *layer.named_parameters(recurse=False),
            *layer.named_buffers(recurse=False),
        ]:
            if (
                id(tensor) not in seen
                and attribute not in layer._non_persistent_buffers_set
            ):
                seen.add(id(tensor))
                name = f"{prefix}.{attribute}".replace("experts.source.", "experts.")
                yield Entry.wrap(name.lstrip("."), tensor)


def describe_model(model: Any, folder: Path) -> dict[str, Any]:
    """Returns the configuration, and writes the model's other files to `folder`."""
    if not hasattr(model, "save_pretrained"):
        return {}
    from transformers.dynamic_module_utils import custom_object_save

    # As in Transformers, custom code goes along, and the configuration names it.
    for owner in (model, model.config):
        if owner._auto_class is not None:
            custom_object_save(owner, folder, config=model.config)
    config: dict[str, Any] = model.config.to_diff_dict()
    if (head := model.get_output_embeddings()) is not None:
        config["tie_word_embeddings"] = (
            head.weight is model.get_input_embeddings().weight
        )
    if model.can_generate():
        model.generation_config.to_json_file(folder / "generation_config.json")
    return config


def save(model: Any, path: str | os.PathLike[str], *, format: str = "fpq") -> None:
    """Writes what `load` reads, as `fpq.save` does. A tokenizer that is there stays."""
    with Outputs() as outputs, tempfile.TemporaryDirectory() as extras:
        output = writer.Writer(outputs, Path(path), format)
        config = describe_model(model, Path(extras))
        for file in sorted(Path(extras).iterdir()):
            output.add_companion(file.name, file)
        output.write(list_entries(model), config)
    for name in output.kept:
        warnings.warn(
            f"{os.fspath(path)!r} keeps your own {name!r}, in place of the model's",
            Remark,
            stacklevel=2,
        )


def save_pretrained(
    model: Any, save_directory: str | os.PathLike[str], **_: Any
) -> None:
    save(model, save_directory)


def tie_weights(model: Any, *_: Any, **options: Any) -> None:
    """Quantized layers stay as they were made."""


def override_transformers(model: nn.Module) -> None:
    """These methods would take a quantized weight for floats, and say nothing."""
    for method in (save_pretrained, tie_weights):
        if hasattr(model, method.__name__):
            setattr(model, method.__name__, types.MethodType(method, model))
