"""Writes a quantized model."""

import os
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributed.tensor import DTensor

from .._arrays import get_torch_host
from .._errors import Error, Remark, expect
from .._output import Outputs
from ..checkpoint import Entry, own, writer
from .adapters import list_adapters
from .entries import describe
from .integrations import find_library
from .weight import Weight


def get_local(tensor: Tensor) -> Tensor:
    return tensor._local_tensor if isinstance(tensor, DTensor) else tensor


def is_quantized(tensor: Tensor) -> bool:
    """Returns whether a tensor is a quantized weight, or a shard of one."""
    local = get_local(tensor)
    return isinstance(local, Weight) and not isinstance(local.shared.contents, Tensor)


def identify(tensor: Tensor) -> Any:
    """Returns what two tensors have in common just if they show the same memory."""
    local = get_local(tensor)
    if isinstance(local, Weight):
        return local.shared, local.window
    return local.untyped_storage()._cdata, local.storage_offset(), local.shape


def are_tied(first: Tensor, second: Tensor) -> bool:
    return bool(identify(first) == identify(second))


def is_writing_process(state: Mapping[str, Tensor]) -> bool:
    is_sharded = any(isinstance(tensor, DTensor) for tensor in state.values())
    return not is_sharded or torch.distributed.get_rank() == 0


def gather(state: Mapping[str, Any]) -> dict[str, Tensor]:
    """Returns whole tensors. Every process that has a shard must call it."""
    for name, tensor in state.items():
        if not isinstance(tensor, Tensor):
            raise Error(f"'{name}' is no tensor, and safetensors holds nothing else")
        if tensor.is_meta:
            raise Error(f"'{name}' has no values: it is on the meta device")
    return {
        k: w.full_tensor() if isinstance(w, DTensor) else w for k, w in state.items()
    }


def verify_state(state: Mapping[str, Tensor], expected: Mapping[str, Tensor]) -> None:
    """Refuses a model that no longer fits its own configuration."""
    if any(".base_layer." in name for name in state):
        raise Error(
            "the model has PEFT's layers, so it could not be loaded again; save the"
            " adapter with the PeftModel's save_pretrained, or call merge_and_unload"
        )
    for name, wanted in expected.items():
        if name not in state or state[name].shape != wanted.shape:
            actual = tuple(state[name].shape) if name in state else "missing"
            raise Error(
                f"the model could not be loaded again: '{name}' is {actual}, but its"
                f" configuration makes it {tuple(wanted.shape)}"
            )


def flatten(
    state: Iterable[tuple[str, Tensor]],
) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Returns the tensors and the metadata of fpq's layout, for a library to write."""
    encoder, tensors = own.Encoder(has_placeholders=True), {}
    for name, tensor in state:
        if not isinstance(tensor, Weight):
            tensors[name] = tensor
            continue
        for entry in describe(name, tensor):
            for key, array in encoder.encode(entry).items():
                tensors[key] = get_torch_host().upload(array)
    return tensors, encoder.take_metadata()


def list_entries(model: nn.Module) -> Iterator[Entry]:
    """Lists the tensors by their names in checkpoints, and a tied weight once."""
    if library := find_library(model):
        state = library.list_state(model)
    else:
        named = model.state_dict()
        verify_state(named, {})
        firsts: dict[Any, str] = {}
        for name, tensor in named.items():
            key = identify(tensor) if isinstance(tensor, Tensor) else name
            firsts.setdefault(key, name)
        state = gather({name: named[name] for name in firsts.values()}).items()
    return (entry for name, tensor in state for entry in describe(name, tensor))


def save(
    model: Any,
    path: str | os.PathLike[str],
    *,
    format: str = "fpq",
    consumer: str | None = None,
) -> None:
    """Saves a model as a checkpoint, which is written completely or not at all.

    Files of your own in the output folder, such as a tokenizer, are kept. Under FSDP2,
    every process must call this function, and rank 0 writes. See docs/files.md.

    Args:
        model: Any module. A Transformers or diffusers model is saved with its
            configuration.
        path: The folder or `.safetensors` file to write.
        format: "fpq" for fpq's own layout, or "compressed-tensors" for vLLM and other
            loaders.
        consumer: "vllm" or "transformers", to write compressed-tensors for that loader
            alone. By default, it is written for both.
    """
    expect(model, nn.Module, "a torch.nn.Module")
    expect(path, str | os.PathLike, "a path")
    model = getattr(model, "_orig_mod", model)  # Inside `torch.compile`.
    if format != "fpq" and list_adapters(model):
        raise Error(f"{format} holds no adapters; merge_lora_ takes them in")
    entries = list_entries(model)
    if not is_writing_process(dict(model.named_parameters())):
        return
    with Outputs() as outputs, tempfile.TemporaryDirectory() as extras:
        output = writer.Writer(outputs, Path(path), format, consumer=consumer)
        config = {}
        if library := find_library(model):
            library.write_companions(model, Path(extras))
            config = library.get_config(model)
        for file in sorted(Path(extras).iterdir()):
            output.add_companion(file.name, file)
        output.write(entries, config)
    for name in output.kept:
        warnings.warn(
            f"{os.fspath(path)!r} keeps your own {name!r}, in place of the model's",
            Remark,
            stacklevel=2,
        )
