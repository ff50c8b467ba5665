"""The size and KL divergence of fpq's default, beside llama.cpp's IQ4_NL."""

import functools
import re
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import llama_cpp
import torch

import fpq.torch
from fpq import _language as language

from .llama_files import MODELS, name_tensors, write_gguf

TOKENS, WINDOW = 2048, 512


class Quantized(NamedTuple):
    model: Any
    matrix_bytes: int


def quantize_with_fpq(weights: str, source: fpq.Checkpoint, folder: Path) -> Quantized:
    with warnings.catch_warnings(action="ignore", category=fpq.Remark):
        fpq.quantize_checkpoint(source.path, folder, weights=weights)
    entries = fpq.open_checkpoint(folder).values()
    size = sum(entry.nbytes for entry in entries if len(entry.shape) == 2)
    return Quantized(fpq.torch.load(folder), size)


def quantize_with_llama_cpp(source: fpq.Checkpoint, folder: Path) -> Quantized:
    """The model holds the floats that the `gguf` package decodes."""
    path = folder / "iq4_nl.gguf"
    write_gguf(path, source, llama_cpp.LLAMA_FTYPE_MOSTLY_IQ4_NL)
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
    model = fpq.torch.load(source.path).requires_grad_(False)
    for name, renamed in name_tensors(source).items():
        values = gguf.dequantize(tensors[renamed].data, tensors[renamed].tensor_type)
        model.get_parameter(name).copy_(torch.tensor(values))
    size = sum(each.n_bytes for each in tensors.values() if len(each.shape) == 2)
    return Quantized(model, size)


CONTENDERS: dict[str, Callable[[fpq.Checkpoint, Path], Quantized]] = {
    "fpq's default": functools.partial(quantize_with_fpq, "default"),
    "llama.cpp's IQ4_NL": quantize_with_llama_cpp,
    "mxfp4": functools.partial(quantize_with_fpq, "mxfp4"),
}


def measure(quantized: Quantized, floats: Any, texts: list[list[torch.Tensor]]) -> str:
    qualities = (fpq.torch.evaluate(quantized.model, text, floats) for text in texts)
    divergences = " | ".join(f"{each.kl_divergence:.3f}" for each in qualities)
    return f"{quantized.matrix_bytes / 1e6:.1f} | {divergences}"


def report(paths: list[Path], only: str) -> None:
    """`only` is a pattern for rows, such as '135M.*default'."""
    language.require_torch()
    print(f"| Model | Weights | MB | {' | '.join(path.name for path in paths)} |")
    print("|---|---|--:|" + "--:|" * len(paths))
    for size, name in MODELS.items():
        rows = {f"SmolLM2-{size} | {label}": f for label, f in CONTENDERS.items()}
        if not (rows := {row: f for row, f in rows.items() if re.search(only, row)}):
            continue
        source = fpq.open_checkpoint(name)
        floats = fpq.torch.load(source.path)
        texts = [language.read_windows(source, path, TOKENS, WINDOW) for path in paths]
        for row, quantize in rows.items():
            with tempfile.TemporaryDirectory() as folder:
                figures = measure(quantize(source, Path(folder)), floats, texts)
            print(f"| {row} | {figures} |", flush=True)
