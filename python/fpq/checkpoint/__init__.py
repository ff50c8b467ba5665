"""Reads the checkpoints that people publish with no re-rounding, and writes two."""

import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from .._config import Config
from .._errors import Error, expect
from .._output import Outputs
from .._tensor import QuantizedTensor
from .._types import Array
from . import (
    activation_order,
    awq,
    bitsandbytes,
    compressed_tensors,
    deepseek,
    gpt_oss,
    gptq,
    groupwise,
    kv_cache,
    modelopt,
    own,
    source,
    writer,
)
from .entries import Arrays, Checkpoint, Entry, describe_floats, mark_transposed

__all__ = ["Checkpoint", "Entry", "load", "open_checkpoint", "save"]

READERS: dict[str, Callable[[Arrays, Config], Iterator[Entry]]] = {
    "awq": awq.read,
    "bitsandbytes": bitsandbytes.read,
    "compressed-tensors": compressed_tensors.read,
    "fp8": deepseek.read,
    "fpq": own.read,
    "gptq": gptq.read,
    "modelopt": modelopt.read,
    "mxfp4": gpt_oss.read,
    "mxfp8": deepseek.read,
}
# What gives a producer away in a file that comes with no configuration.
MARKS = {
    ".quant_map": "bitsandbytes",
    ".weight_scale_inv": "fp8",
    "_proj_scale_inv": "fp8",
    ".qscale_weight": "fp8",
    "weight_scale_2": "modelopt",
    "_proj_blocks": "mxfp4",
    "_weight.blocks": "mxfp4",
}


def find_method(arrays: Arrays, quantization: Config) -> str | None:
    if any("fpq" in file.metadata for file in arrays.files):
        return "fpq"
    if not quantization.fields:
        marks = (
            MARKS[mark] for mark in MARKS for name in arrays.left if name.endswith(mark)
        )
        return next(marks, "fp8" if deepseek.has_scaled_weights(arrays) else None)
    method = quantization.require("quant_method", str).lower()
    if method not in READERS:
        raise quantization.complain(
            f"unknown quantization method '{method}';"
            f" fpq reads {', '.join(READERS)} and GGUF"
        )
    return method


def open_checkpoint(
    name: str | os.PathLike[str], *, download: bool = True
) -> Checkpoint:
    """Reads the headers of a checkpoint.

    Args:
        name: A folder, a file, or a model on the Hugging Face hub.
        download: If false, each tensor on the hub is fetched only when it is read.
    """
    expect(name, str | os.PathLike, "a file, a folder or a model's name")
    origin = source.find(os.fspath(name), download)
    if origin.file and origin.file.suffix.lower() == ".gguf":
        from . import ggml

        return ggml.read(origin.file)
    config, arrays = origin.read_config("config.json"), Arrays(origin.open_files())
    quantization = modelopt.find_config(
        origin, config.get_section("quantization_config")
    )
    quantization = groupwise.find_config(origin, arrays, quantization)
    method = find_method(arrays, quantization)
    entries = list(READERS[method](arrays, quantization)) if method else []
    if method in ("fp8", "mxfp8"):
        entries = deepseek.orient_experts(entries, config)
    if method in groupwise.METHODS:
        entries = mark_transposed(entries, config.fields)
    if method != "fpq":
        entries = activation_order.align_experts(entries)
    entries += describe_floats(arrays, config.fields, method)
    entries, fields = kv_cache.read(entries, config.fields, quantization)
    own.remove_guard(fields)
    return Checkpoint(origin.file or origin.folder, method, fields, entries, origin)


def load(name: str | os.PathLike[str]) -> dict[str, QuantizedTensor | Array]:
    """Returns every tensor, mapped where its bytes are already fpq's.

    A quantized one is [..., N, K], however the model holds it.

    Args:
        name: A folder, a file, or a model on the Hugging Face hub.
    """
    checkpoint = open_checkpoint(name)
    for entry in checkpoint.values():
        if entry.hadamard > 1:
            raise Error(
                f"{checkpoint.path}: tensor '{entry.name}' is rotated, which only"
                " fpq.open_checkpoint and fpq.torch.load keep track of"
            )
    return {entry.name: entry.read() for entry in checkpoint.values()}


def save(
    path: str | os.PathLike[str],
    tensors: Mapping[str, Any],
    *,
    format: str = "fpq",
    config: Mapping[str, Any] | None = None,
    consumer: str | None = None,
) -> None:
    """Writes a checkpoint. A folder's other files stay.

    Args:
        path: A `.safetensors` file, or else a folder for shards and `config.json`.
        tensors: Arrays and quantized tensors, by name.
        format: "fpq" or "compressed-tensors".
        config: The model's configuration for Transformers.
        consumer: Fits compressed-tensors to only "vllm" or "transformers", not both.
    """
    expect(path, str | os.PathLike, "a path")
    entries = [Entry.wrap(name, tensor) for name, tensor in tensors.items()]
    # A checkpoint's files are read during the write.
    source = tensors if isinstance(tensors, Checkpoint) else None
    with Outputs(source.list_files() if source is not None else ()) as outputs:
        output = writer.Writer(outputs, Path(path), format, source, consumer)
        output.write(entries, config or {})
