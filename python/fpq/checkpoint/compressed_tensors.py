"""The layouts of compressed-tensors, read and written."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._activations import Activations
from .._bits import pack_codes, unpack_codes
from .._config import Config
from .._scheme import Scheme
from .._types import BYTE, ELEMENTS, FLOATS, NARROW, Array, Shape
from . import activation_order
from .entries import Arrays, Entry, assemble, get_scale_type
from .files import Stored

E4M3, E8M0 = "f8E4M3FN", "f8E8M0FNU"
I32, I64 = ELEMENTS["i32"], ELEMENTS["i64"]
FLOAT_ELEMENTS = {4: "f4E2M1FN", 8: E4M3}
WHOLE_BLOCKS = {"tensor": "[*, *]", "channel": "[*]", "token": "[*]"}


def get_scheme(args: Config, scale: str) -> Scheme:
    """Returns the scheme of `args`, with `scale` scales unless they name others."""
    bits, strategy = args.require("num_bits", int), args.get("strategy", str)
    is_float = args.require("type", str).lower() == "float"
    group = args.get("group_size", int)
    strategy = (
        strategy or ("tensor" if not group else "group" if group > 0 else "channel")
    ).lower()
    has_zero_points = args.get("symmetric", bool) is False
    if strategy == "block":
        block = str(list(args.require_sizes("block_structure")))
    elif strategy in ("group", "tensor_group"):
        block = f"[{args.require('group_size', int)}]"
    elif not (block := WHOLE_BLOCKS.get(strategy, "")):
        raise args.complain(f"fpq does not read the strategy '{strategy}'")
    if is_float and bits not in FLOAT_ELEMENTS:
        raise args.complain(f"fpq does not read floats of {bits} bits in this layout")
    integer = f"ui{bits}" if has_zero_points else f"i{bits}"
    element = FLOAT_ELEMENTS[bits] if is_float else integer
    if strategy == "tensor_group":
        scale = f"{E4M3}, divisor = f32"
    elif "uint8" in (args.get("scale_dtype", str) or ""):
        scale = E8M0
    offset = ", zero_point = i8" if has_zero_points else ""
    return Scheme(f"<{element}, block = {block}, scale = {scale}{offset}>")


class Groups:
    """A target that names the layer goes before a pattern, and that before a class."""

    def __init__(self, config: Config) -> None:
        section, self.place = config.get_section("config_groups"), config.place
        self.named: dict[str, Config] = {}
        for group in map(section.get_section, section.fields):
            # A group with no weights is that of the attention and its KV cache.
            if not group.get("weights", dict):
                continue
            for target in map(str, group.require("targets", list)):
                self.named.setdefault(target, group)
        # The format defines these as Python's regular expressions.
        try:
            self.patterns = {
                name: re.compile(name.removeprefix("re:"))
                for name in self.named
                if name.startswith("re:")
            }
        except re.error as error:
            fault = f"{error.pattern!r} is no regular expression: {error}"
            raise config.complain(fault) from None
        self.classes = [name for name in self.named if re.fullmatch(r"[A-Z]\w*", name)]

    def find(self, layer: str, owner: Stored) -> Config:
        matching = (name for name, regex in self.patterns.items() if regex.match(layer))
        for target in itertools.chain([layer], matching, self.classes):
            if target in self.named:
                return self.named[target]
        raise owner.complain(f"is in none of the config_groups of {self.place}")


def read_activations(arrays: Arrays, layer: str, args: Config) -> Activations | None:
    scales = [
        arrays.take_number(f"{layer}.input_{kind}")
        for kind in ("global_scale", "scale")
    ]
    arrays.left.pop(f"{layer}.input_zero_point", None)
    if not args.fields:
        return None
    # A static scale that goes with a zero point is of no use without it.
    scale = None if args.get("symmetric", bool) is False else scales[0] or scales[1]
    scheme = get_scheme(args, "f32")
    return Activations(scheme.name, "even" if scheme.scale == E8M0 else None, scale)


def flip_signs(codes: Array, bits: int) -> Array:
    """Converts a bit stream between two's complement and codes with an offset."""
    count = codes.shape[-1] * 8 // bits
    mask = pack_codes(np.full(count, 1 << (bits - 1), BYTE), bits, codes.shape[-1])
    flipped: Array = codes ^ mask
    return flipped


def read_integers(
    arrays: Arrays,
    layer: str,
    scheme: Scheme,
    codes: Stored,
    scales: Stored,
    **fields: Any,
) -> Entry:
    """Reads biased integers packed in words, and zero points packed by column."""
    bits, is_packed = scheme.element_bits, codes.dtype == I32
    shape: Shape = codes.get_matrix_shape()
    if is_packed:
        sizes = arrays.take(f"{layer}.weight_shape", codes).expect(
            (2,), dtypes=(I64, I32)
        )
        shape = tuple(sizes.read().tolist())
        codes.expect((shape[0], -(-shape[1] * bits // 32)))
    grid = scheme.get_parts(shape)[1].shape
    shapes = [grid, (), (1,)] if grid == (1, 1) else [grid]
    stored = [codes, scales.expect(*shapes)]
    if scheme.has_zero_points:
        zero_points = arrays.take(f"{layer}.weight_zero_point", codes)
        packed_grid = -(-grid[0] * bits // 32), grid[1]
        zero_points.expect(
            packed_grid if zero_points.dtype == I32 else scales.shape,
            dtypes=(I32, ELEMENTS["i8"]),
        )
        stored.append(zero_points)

    def convert(data: Array, scale: Array, *zeros: Array) -> list[Array]:
        row_bytes = -(-shape[1] * bits // 8)
        data = (
            data.view(BYTE)[:, :row_bytes]
            if is_packed
            else pack_codes(data.view(BYTE), bits, row_bytes)
        )
        if is_packed != scheme.has_zero_points:
            data = flip_signs(data, bits)
        if zeros and zeros[0].dtype == I32:
            columns = np.ascontiguousarray(zeros[0].T).view(BYTE)
            return [data, scale, unpack_codes(columns, bits, grid[0]).T]
        bias = BYTE.type(1 << (bits - 1))
        return [data, scale, *(zero.view(BYTE) + bias for zero in zeros)]

    return assemble(f"{layer}.weight", scheme, shape, stored, convert, **fields)


def read_tensor(arrays: Arrays, group: Config, layer: str, scales: Stored) -> Entry:
    name = f"{layer}.weight"
    codes = arrays.left.pop(f"{name}_packed", None) or arrays.take(name, scales)
    if codes.dtype in FLOATS:
        raise codes.complain("has scales, but was saved before it was compressed")
    is_byte = scales.dtype.itemsize == 1
    scheme = get_scheme(
        group.get_section("weights"), E8M0 if is_byte else get_scale_type(scales)
    )
    if is_byte:
        scales.expect(dtypes=(NARROW[E4M3],) if scheme.outer else (BYTE, NARROW[E8M0]))
    activations = read_activations(
        arrays, layer, group.get_section("input_activations")
    )
    if not scheme.has_zero_points:
        arrays.left.pop(f"{name}_zero_point", None)
    if scheme.element not in FLOAT_ELEMENTS.values():
        codes.expect(dtypes=(I32, ELEMENTS["i8"]))
        return read_integers(
            arrays, layer, scheme, codes, scales, activations=activations
        )
    dtype = BYTE if scheme.element_bits == 4 else NARROW[E4M3]
    n, row_bytes = codes.expect(dtypes=(dtype,)).get_matrix_shape()
    stored = [codes, scales]
    if scheme.outer:
        stored.append(arrays.take(f"{name}_global_scale", codes))
    shape = n, row_bytes * 8 // scheme.element_bits
    return assemble(name, scheme, shape, stored, activations=activations)


def read(arrays: Arrays, config: Config) -> Iterator[Entry]:
    sparsity = config.get_section("sparsity_config").get("format", str)
    transforms = config.get_section("transform_config").fields.get("config_groups")
    if sparsity not in (None, "dense") or transforms:
        raise config.complain("fpq reads no sparsity_config and no transform_config")
    groups = Groups(config)
    for layer, scales in arrays.find(".weight_scale"):
        with scales.blamed():
            group = groups.find(layer, scales)
            entry = read_tensor(arrays, group, layer, scales)
            if g_idx := arrays.left.pop(f"{layer}.weight_g_idx", None):
                actorder = group.get_section("weights").fields.get("actorder")
                is_expected = actorder in (True, "group", "dynamic")
                entry = activation_order.apply(entry, g_idx, is_expected)
            yield entry
