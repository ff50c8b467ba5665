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
    """Opens a checkpoint, and reads its headers without loading its tensors.

    Args:
        name: A folder, a file, or the name of a model on the Hugging Face Hub. See
            docs/checkpoints.md for the formats.
        download: Whether to download a Hub model's weights now. If false, each tensor
            is fetched when it is read.

    Returns:
        A `Checkpoint`.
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
    """Loads every tensor of a checkpoint, without requantizing any.

    Arrays that the file already stores in fpq's layout are memory-mapped.

    Args:
        name: A folder, a file, or the name of a model on the Hugging Face Hub. See
            docs/checkpoints.md for the formats.

    Returns:
        A dict from names to `QuantizedTensor`s and NumPy arrays. A quantized weight
        has the shape [..., N, K], even if the model holds it transposed.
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
    """Writes tensors as a checkpoint.

    Files of your own in the output folder are kept. See docs/files.md.

    Args:
        path: A `.safetensors` file. Any other path is a folder, which gets shards and
            a `config.json`.
        tensors: A mapping from names to arrays and `QuantizedTensor`s.
        format: "fpq" for fpq's own layout, or "compressed-tensors".
        config: The fields of the model's `config.json`.
        consumer: "vllm" or "transformers", to write compressed-tensors for that loader
            alone. By default, it is written for both.

    Example:
        q = fpq.quantize(np.ones((8, 64), np.float32), "mxfp4")
        fpq.save("layer.safetensors", {"weight": q})
        assert fpq.load("layer.safetensors")["weight"].scheme == q.scheme
    """
    expect(path, str | os.PathLike, "a path")
    entries = [Entry.wrap(name, tensor) for name, tensor in tensors.items()]
    # A checkpoint's files are read during the write.
    source = tensors if isinstance(tensors, Checkpoint) else None
    with Outputs(source.list_files() if source is not None else ()) as outputs:
        output = writer.Writer(outputs, Path(path), format, source, consumer)
        output.write(entries, config or {})
