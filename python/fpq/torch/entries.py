"""A weight as the entries of a checkpoint, and back."""

import warnings
from collections.abc import Iterator, Mapping

import torch
from torch import Tensor

from .._arrays import get_torch_host
from .._errors import Remark
from .._types import F32
from ..checkpoint import Entry
from ..checkpoint.entries import find_additions, name_additions
from .adapters import is_adapter_key
from .weight import Encoded, Matrix, Weight

# The halves of fused experts are stored apart if they have scales of their own.
FUSED, HALVES = "gate_up_proj", ("gate_proj", "up_proj")


def name_halves(name: str) -> list[str]:
    stem = name.removesuffix(FUSED)
    return [stem + half for half in HALVES] if stem != name else []


def describe_matrix(name: str, matrix: Matrix, transposed: bool) -> Iterator[Entry]:
    order_bytes = 0 if matrix.order is None else matrix.order.nbytes
    yield Entry(
        name,
        matrix.shape,
        matrix.scheme,
        F32,
        matrix.scheme.count_bytes(matrix.shape) + order_bytes,
        matrix.unpack,
        transposed,
        matrix.activations,
        hadamard=matrix.hadamard,
        reordered=matrix.order is not None,
    )
    smoothing, down, up = name_additions(name)
    if matrix.smoothing is not None:
        # Layers with one input share it, and safetensors refuses shared memory.
        yield Entry.wrap(smoothing, matrix.smoothing.clone())
    if matrix.down and matrix.up:
        yield from describe_matrix(down, matrix.down, False)
        yield from describe_matrix(up, matrix.up, False)


def describe_weight(name: str, weight: Weight) -> list[Entry] | None:
    """Returns None if the entries could not keep its codes."""
    if not (encoded := weight.get_encoded()):
        return None
    names = [name] if len(encoded.pieces) == 1 else name_halves(name)
    if len(names) != len(encoded.pieces):
        return None
    return [
        entry
        for piece_name, piece in zip(names, encoded.pieces, strict=True)
        for entry in describe_matrix(piece_name, piece, encoded.transposed)
    ]


def describe(name: str, tensor: Tensor) -> list[Entry]:
    if not isinstance(tensor, Weight):
        return [Entry.wrap(name, tensor)]
    if entries := describe_weight(name, tensor):
        return entries
    if isinstance(tensor.shared.contents, Encoded):
        warnings.warn(
            f"'{name}' is saved as the floats that it decodes to, since it is no"
            " single quantized matrix",
            Remark,
            stacklevel=1,
        )
    return [Entry.wrap(name, tensor.dequantize())]


def read_floats(entry: Entry) -> Tensor:
    tensor: Tensor = get_torch_host().upload(entry.read())
    return tensor


def read_adapters(entries: Mapping[str, Entry]) -> dict[str, Tensor]:
    return {key: read_floats(e) for key, e in entries.items() if is_adapter_key(key)}


def read_matrix(name: str, entries: Mapping[str, Entry]) -> Matrix:
    entry, (smoothing, down, up) = entries[name], find_additions(name, entries)
    return Matrix.create(
        entry.read(),
        entry.activations,
        hadamard=entry.hadamard,
        smoothing=smoothing and read_floats(smoothing).float(),
        down=down and Matrix.create(down.read()),
        up=up and Matrix.create(up.read()),
    )


def read_tensor(name: str, entries: Mapping[str, Entry], dtype: torch.dtype) -> Tensor:
    """Returns floats, or a weight on the host that is not yet packed."""
    if name in entries and not entries[name].scheme:
        return read_floats(entries[name]).to(dtype)
    names = [name] if name in entries else name_halves(name)
    pieces = tuple(read_matrix(each, entries) for each in names)
    return Weight.wrap(Encoded(pieces, entries[names[0]].transposed), dtype)
