"""Exports a model to linalg, through `torch.export` and torch-mlir."""

import importlib.util
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor, nn

from ... import _native
from ..._errors import Error
from ..._output import FileFormat, Outputs, blaming
from .tracing import trace

BYTECODE = FileFormat("MLIR bytecode", ".mlirbc .mlir")


def write(text: bytes, weights: Mapping[str, Tensor], path: Path) -> None:
    """Writes the module of `text`, with the weights that it names, as bytecode."""
    module = _native.Module(text)
    with tempfile.TemporaryDirectory(prefix="fpq-export-") as folder:
        # A file each, since safetensors refuses tensors that share their memory.
        for index, (name, tensor) in enumerate(weights.items()):
            data = tensor.detach().cpu().contiguous()
            safetensors.torch.save_file({name: data}, f"{folder}/{index}.safetensors")
        if weights:
            module.bind_weights(folder)
        with path.open("wb") as file:
            module.write_bytecode(file.write)


def export(
    model: nn.Module,
    args: Tensor | Sequence[Any] | Mapping[str, Any],
    path: str | os.PathLike[str],
    dynamic_shapes: Any = None,
) -> None:
    """Exports a PyTorch model as an MLIR module, for `fpq-opt` or `fpq.compile`.

    The file is MLIR bytecode, and holds the weights under their names. Its function
    `main` takes the tensors in `args`, and returns the tensors in the model's result.
    This needs the extra `fpq-mlir[export]`. See docs/models.md.

    Args:
        model: Any module with float weights, usually after `eval()`.
        args: An example input: one tensor, a tuple, or a dict of keyword arguments.
        path: The file to write.
        dynamic_shapes: The dimensions that may vary, as in `torch.export.export`.
    """
    if not importlib.util.find_spec("torch_mlir"):
        raise Error("this needs torch-mlir: pip install 'fpq-mlir[export]'")
    from .lowering import lower

    with Outputs() as outputs:
        file = outputs.open_file(Path(path), BYTECODE)
        graph = trace(model, args, dynamic_shapes)
        text = lower(graph)
        with blaming(file.path):
            write(text, graph.weights, file.staged)
