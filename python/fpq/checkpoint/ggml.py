"""GGUF files."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from .._activations import Activations
from .._bits import pack_codes
from .._errors import Error
from .._scheme import Scheme
from .._types import BYTE, F32, Array, Shape
from .entries import Checkpoint, Entry, assemble
from .files import DTYPES, File, Stored, map_file
from .ggml_blocks import FORMATS
from .ggml_models import GgufCheckpoint
from .source import Folder


def describe(stored: Stored, kind: Any, shape: Shape, outer: Stored | None) -> Entry:
    """`outer` has the global scales of NVFP4."""
    if kind.name not in FORMATS:

        def decode() -> Any:
            if kind not in gguf.quants._type_traits:
                raise stored.complain(
                    f"is {kind.name}, which the gguf library cannot decode"
                )
            if not stored.nbytes:
                return np.zeros(shape, F32)
            return gguf.dequantize(stored.read(), kind).reshape(shape)

        return Entry(
            stored.name, shape, None, F32, stored.nbytes, decode, foreign=kind.name
        )

    scheme, split = Scheme(FORMATS[kind.name].scheme), FORMATS[kind.name].split
    if outer:
        scheme = Scheme("nvfp4")
        scheme = scheme.for_each_matrix() if len(shape) > 2 else scheme
        scales = outer.expect(shape[:-2] or (1,), dtypes=(F32,)).read()
        if not (np.isfinite(scales) & (scales > 0)).all():
            raise outer.complain("must hold positive scales")
    data, *grids = scheme.get_parts(shape)

    def convert(blocks: Array, *others: Array) -> list[Array]:
        codes, *scales = split(blocks.reshape(-1, gguf.GGML_QUANT_SIZES[kind][1]))
        rows = pack_codes(codes.reshape(shape), scheme.element_bits, data.shape[-1])
        parts = zip(scales, grids, strict=False)
        return [
            rows,
            *(np.ascontiguousarray(each).view(grid.dtype) for each, grid in parts),
            *others,
        ]

    arrays = [stored, outer] if outer else [stored]
    return assemble(stored.name, scheme, shape, arrays, convert)


def open_reader(path: Path) -> Any:
    class Reader(gguf.GGUFReader):
        def _get(self, offset: int, *arguments: Any, **options: Any) -> Any:
            """The library reads on past the end, for as long as an array claims."""
            if offset > len(self.data) - 1 and (*arguments, 1)[1] > 0:
                raise ValueError("it ends amid its header")
            return super()._get(offset, *arguments, **options)

        def _build_tensors(self, start: int, fields: list[Any]) -> None:
            """The library checks no offset, and its errors name no tensor."""
            start, end = int(start), 0
            for field in fields:
                *_, sizes, (kind,), (offset,) = field.parts
                place = f"{path}: tensor '{field.name}'"
                if kind not in gguf.GGML_QUANT_SIZES:
                    raise Error(
                        f"{place} has type {kind}, which the gguf library lacks"
                    )
                if offset != end + -end % int(self.alignment):
                    raise Error(f"{place} does not start where the one before it ends")
                length, size = gguf.GGML_QUANT_SIZES[kind]
                end = int(offset) + math.prod(map(int, sizes)) // length * size
                if start + end > len(self.data):
                    raise Error(f"{place} is cut off: the file is truncated")
            super()._build_tensors(start, fields)

    try:
        reader = Reader(path)
    except Error:
        raise
    except (ValueError, LookupError, OverflowError, RecursionError) as error:
        raise Error(f"{path}: is truncated, or is no GGUF file: {error}") from None
    if reader.endianess != gguf.GGUFEndian.LITTLE:
        raise Error(f"{path}: is big-endian, which fpq does not read")
    return reader


def list_entries(reader: Any, file: File) -> list[Entry]:
    arrays, entries = {}, []
    for tensor in reader.tensors:
        kind, shape = tensor.tensor_type, tuple(map(int, tensor.shape[::-1]))
        sizes = shape if kind.name in DTYPES else (int(tensor.n_bytes),)
        dtype, offset = DTYPES.get(kind.name, BYTE), int(tensor.data_offset)
        stored = Stored(file, tensor.name, dtype, sizes, offset)
        arrays[tensor.name] = stored, kind, shape
    for name, (stored, kind, shape) in list(arrays.items()):
        if kind.name in DTYPES:
            continue
        del arrays[name]
        layer = name.removesuffix("weight")
        outer, inputs = (
            arrays.pop(layer + part, [None])[0] if kind.name == "NVFP4" else None
            for part in ("scale", "input_scale")
        )
        entry = describe(stored, kind, shape, outer)
        if inputs:
            how = Activations("nvfp4", scale=float(inputs.read().max(initial=0)))
            entry = dataclasses.replace(entry, activations=how)
        entries.append(entry)
    return entries + [
        Entry(s.name, s.shape, None, s.dtype, s.nbytes, s.read)
        for s, _, _ in arrays.values()
    ]


def read(path: Path) -> Checkpoint:
    reader = open_reader(path)
    entries = list_entries(reader, map_file(path))
    origin = Folder(path.parent, path, opened=[path])
    checkpoint = GgufCheckpoint(path, "gguf", {}, entries, origin)
    checkpoint.fields = reader.fields
    if checkpoint.get_field("split.count", 1) not in (0, 1):
        raise Error(
            f"{path}: is one of several parts; join them with llama-gguf-split --merge"
        )
    return checkpoint
