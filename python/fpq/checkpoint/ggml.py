"""GGUF files. A block is its scales, and then its codes in two halves."""

import dataclasses
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np

from .._activations import Activations
from .._bits import pack_codes
from .._errors import Error
from .._scheme import Scheme
from .._types import BYTE, F32, Array, Shape
from .entries import Checkpoint, Entry, assemble
from .files import DTYPES, File, Stored, map_file
from .ggml_models import GgufCheckpoint
from .source import Folder

IQ4_NL = [float(value) for value in gguf.quants.IQ4_NL.kvalues]


def unzip(halves: Array) -> Array:
    return np.concatenate([halves & 15, halves >> 4], -1)


def unzip_e2m1(halves: Array) -> Array:
    """Unpacks E2M1 codes. ggml reads a negative zero as a positive one."""
    codes = unzip(halves)
    codes[codes == 8] = 0
    return codes


def split_mxfp4(blocks: Array) -> tuple[Array, Array]:
    if (blocks[:, 0] == 255).any():
        raise Error("a scale is 2^128, which MX reads as NaN")
    return unzip_e2m1(blocks[:, 1:]), blocks[:, 0]


def split_nvfp4(blocks: Array) -> tuple[Array, Array]:
    """Its scales have no sign, and no NaN."""
    scales = np.where(blocks[:, :4] == 0x7F, 0, blocks[:, :4] & 0x7F)
    if (scales == 0x7F).any():
        raise Error("a scale is 480, which E4M3 reads as NaN")
    return unzip_e2m1(blocks[:, 4:].reshape(-1, 8)), scales


class Format(NamedTuple):
    scheme: str
    #: Takes the blocks, and gives their codes and the bytes of their scales.
    split: Callable[[Array], tuple[Array, Array]]


FORMATS = {
    "Q4_0": Format("int4", lambda blocks: (unzip(blocks[:, 2:]) ^ 8, blocks[:, :2])),
    "Q8_0": Format(
        "<i8, block = [32], scale = f16>", lambda blocks: (blocks[:, 2:], blocks[:, :2])
    ),
    "IQ4_NL": Format(
        f"<!fpq.codebook<{IQ4_NL}>, block = [32], scale = f16>",
        lambda blocks: (unzip(blocks[:, 2:]), blocks[:, :2]),
    ),
    "MXFP4": Format("mxfp4", split_mxfp4),
    "NVFP4": Format("<f4E2M1FN, block = [16], scale = f8E4M3FN>", split_nvfp4),
}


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
    data, grid = scheme.get_parts(shape)[:2]

    def convert(blocks: Array, *others: Array) -> list[Array]:
        codes, scales = split(blocks.reshape(-1, gguf.GGML_QUANT_SIZES[kind][1]))
        rows = pack_codes(codes.reshape(shape), scheme.element_bits, data.shape[-1])
        return [rows, np.ascontiguousarray(scales).view(grid.dtype), *others]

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
