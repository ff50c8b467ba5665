"""Writes a quantized model."""

import os
import tempfile
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torch import nn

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


def save(model: Any, path: str | os.PathLike[str], *, format: str = "fpq") -> None:
    """Writes what `load` reads, as `fpq.save` does."""
    config, path = {}, Path(path)
    with tempfile.TemporaryDirectory() as extras:
        if hasattr(model, "save_pretrained"):
            config = model.config.to_diff_dict()
            if (head := model.get_output_embeddings()) is not None:
                config["tie_word_embeddings"] = (
                    head.weight is model.get_input_embeddings().weight
                )
            if model.can_generate():
                model.generation_config.to_json_file(
                    Path(extras, "generation_config.json")
                )
        # The tokenizer that is there stays.
        writer.write(path, list_entries(model), format, config, [path, Path(extras)])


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
