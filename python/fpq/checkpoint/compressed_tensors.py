"""The layouts of compressed-tensors, read and written."""

import collections
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._bits import pack_codes, unpack_codes
from .._config import Config
from .._kernels import Activations
from .._native import Error
from .._rules import search
from .._scheme import Scheme
from .._types import BYTE, ELEMENTS, F32, FLOATS, NARROW, Array, DType, Shape
from .entries import ROUTER, Arrays, Entry, assemble, get_scale_type
from .files import Stored

E4M3, E8M0 = "f8E4M3FN", "f8E8M0FNU"
I32, I64 = ELEMENTS["i32"], ELEMENTS["i64"]
FLOAT_ELEMENTS = {4: "f4E2M1FN", 8: E4M3}
WHOLE_BLOCKS = {"tensor": "[*, *]", "channel": "[*]", "token": "[*]"}


def get_scheme(args: Config, scale: str) -> Scheme:
    """`scale` is the type of the scales, unless the format has its own."""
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
    element = FLOAT_ELEMENTS[bits] if is_float else f"{'u' * has_zero_points}i{bits}"
    if strategy == "tensor_group":
        scale = f"{E4M3}, divisor = f32"
    elif "uint8" in (args.get("scale_dtype", str) or ""):
        scale = E8M0
    return Scheme(
        f"<{element}, block = {block},"
        f" scale = {scale}{', zero_point = i8' * has_zero_points}>"
    )


def find_group(config: Config, layer: str, owner: Stored) -> Config:
    """A target that names the layer goes before one that names its class."""
    section, by_class = config.get_section("config_groups"), []
    for group in map(section.get_section, section.fields):
        for target in map(str, group.require("targets", list)):
            if target == layer or (
                target.startswith("re:") and search(f"^(?:{target[3:]})", layer)
            ):
                return group
            by_class += [group] * bool(re.fullmatch(r"[A-Z]\w*", target))
    if not by_class:
        raise owner.complain(f"is in none of the config_groups of {config.place}")
    return by_class[0]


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


def verify_order(arrays: Arrays, layer: str, scheme: Scheme) -> None:
    if not (order := arrays.left.pop(f"{layer}.weight_g_idx", None)):
        return
    groups = order.read().reshape(-1)
    in_order = np.arange(groups.size) // (scheme.block[-1] or groups.size)
    # -1 stands for no order of its own.
    if (groups != -1).any() and (groups != in_order).any():
        raise order.complain(
            "reorders the columns of each group, and fpq reads no such g_idx"
        )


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
    """They are offset and in words, as zero points are along the columns."""
    bits, is_packed = scheme.element_bits, codes.dtype == I32
    shape: Shape = codes.get_matrix_shape()
    if is_packed:
        sizes = arrays.take(f"{layer}.weight_shape", codes).expect(
            (2,), dtypes=(I64, I32)
        )
        shape = tuple(sizes.read().tolist())
        codes.expect((shape[0], -(-shape[1] * bits // 32)))
    grid = scheme.get_parts(shape)[1].shape
    stored = [codes, scales.expect(grid, *[(), (1,)] * (grid == (1, 1)))]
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
        return [
            data,
            scale,
            *(zero.view(BYTE) + BYTE.type(1 << (bits - 1)) for zero in zeros),
        ]

    return assemble(f"{layer}.weight", scheme, shape, stored, convert, **fields)


def read_tensor(arrays: Arrays, config: Config, layer: str, scales: Stored) -> Entry:
    name, group = f"{layer}.weight", find_group(config, layer, scales)
    codes = arrays.left.pop(f"{name}_packed", None) or arrays.take(name, scales)
    if codes.dtype in FLOATS:
        raise codes.complain("has scales, but was saved before it was compressed")
    is_byte = scales.dtype.itemsize == 1
    scheme = get_scheme(
        group.get_section("weights"), E8M0 if is_byte else get_scale_type(scales)
    )
    if is_byte:
        scales.expect(dtypes=(NARROW[E4M3],) if scheme.outer else (BYTE, NARROW[E8M0]))
    verify_order(arrays, layer, scheme)
    activations = read_activations(
        arrays, layer, group.get_section("input_activations")
    )
    if not scheme.has_zero_points:
        arrays.left.pop(f"{name}_zero_point", None)
    if not scheme.element.startswith("f"):
        codes.expect(dtypes=(I32, ELEMENTS["i8"]))
        return read_integers(
            arrays, layer, scheme, codes, scales, activations=activations
        )
    n, row_bytes = codes.expect(
        dtypes=(BYTE if scheme.element_bits == 4 else NARROW[E4M3],)
    ).get_matrix_shape()
    stored = [codes, scales]
    if scheme.outer:
        stored.append(arrays.take(f"{name}_global_scale", codes))
    return assemble(
        name,
        scheme,
        (n, row_bytes * 8 // scheme.element_bits),
        stored,
        activations=activations,
    )


def read(arrays: Arrays, config: Config) -> Iterator[Entry]:
    sparsity = config.get_section("sparsity_config").get("format", str)
    if sparsity not in (None, "dense") or config.get_section(
        "transform_config"
    ).fields.get("config_groups"):
        raise config.complain("fpq reads no sparsity_config and no transform_config")
    for layer, scales in arrays.find(".weight_scale"):
        with scales.blamed():
            yield read_tensor(arrays, config, layer, scales)


def get_args(scheme: Scheme, is_input: bool) -> dict[str, Any]:
    """The inverse of `get_scheme`."""
    bits, is_float = scheme.element_bits, scheme.element.startswith("f")
    args: dict[str, Any] = {"num_bits": bits, "type": "float" if is_float else "int"}
    args |= {"symmetric": not scheme.has_zero_points, "dynamic": is_input}
    if not any(scheme.block):
        row = "token" if is_input else "channel"
        args["strategy"] = row if len(scheme.block) == 1 else "tensor"
    elif len(scheme.block) == 1:
        args |= {
            "strategy": "tensor_" * bool(scheme.outer) + "group",
            "group_size": scheme.block[0],
        }
    else:
        args |= {
            "strategy": "block",
            "block_structure": [size or 0 for size in scheme.block],
        }
    if scheme.scale in (E4M3, E8M0):
        args["scale_dtype"] = (
            f"torch.{'uint8' if scheme.scale == E8M0 else 'float8_e4m3fn'}"
        )
    return args


def get_format(scheme: Scheme) -> str:
    if scheme.outer == "global":
        raise Error(
            "compressed-tensors stores a divisor,"
            " and the reciprocal of a global scale is not exact"
        )
    named = {
        "mxfp4": "mxfp4-pack",
        "mxfp8_e4m3": "mxfp8",
        Scheme("nvfp4").respell("global", "divisor").name: "nvfp4-pack",
    }
    if scheme.name in named:
        return f"{named[scheme.name]}-quantized"
    kinds = {E4M3: "float", "i8": "int", "i4": "pack", "ui4": "pack", "ui8": "pack"}
    is_plain = (
        scheme.scale in FLOATS.values() and not scheme.outer and not scheme.nested
    )
    if (
        not is_plain
        or scheme.element not in kinds
        or get_scheme(Config("", get_args(scheme, False)), str(scheme.scale)) != scheme
    ):
        raise Error(
            f"compressed-tensors has no layout for {scheme}; fpq's own holds any scheme"
        )
    return f"{kinds[scheme.element]}-quantized"


def pack_words(codes: Array, bits: int) -> Array:
    return pack_codes(codes, bits, -(-codes.shape[-1] * bits // 32) * 4).view(I32)


class Encoder:
    def __init__(self) -> None:
        self.groups: dict[str, list[str]] = collections.defaultdict(list)
        self.ignored = {"lm_head"}

    @staticmethod
    def adapt(scheme: Scheme, dtype: DType) -> Scheme:
        """Its loaders take a divisor, and round scales to the model's type."""
        if scheme.scale in FLOATS.values() and not scheme.nested:
            scheme = scheme.respell(
                f"scale = {scheme.scale}", f"scale = {FLOATS[dtype]}"
            )
        scheme = scheme.respell("global", "divisor")
        get_format(scheme)
        return scheme

    @staticmethod
    def find_misfit(entry: Entry, scheme: Scheme) -> str | None:
        if entry.transposed or len(entry.shape) != 2 or entry.is_table:
            return "compressed-tensors holds only the weights of nn.Linear"
        if len(scheme.block) == 1 and entry.shape[-1] % (scheme.block[0] or 1):
            return (
                "compressed-tensors needs rows of whole blocks,"
                f" but they have {entry.shape[-1]} elements"
            )
        return None

    def describe_input(
        self, entry: Entry, arrays: dict[str, Array]
    ) -> dict[str, Any] | None:
        if not (how := entry.activations):
            return None
        scheme = Scheme(how.scheme)
        if scheme.outer and how.scale is None:
            raise Error(
                f"compressed-tensors needs a static scale for activations in {scheme}"
            )
        get_format(scheme)
        args = get_args(scheme, True)
        if how.scale is not None:
            args["dynamic"] = "local" if scheme.outer else False
            arrays[f"input_{'global_' * bool(scheme.outer)}scale"] = np.array(
                [how.scale], F32
            )
        return args

    def encode(self, entry: Entry) -> dict[str, Array]:
        if entry.hadamard > 1 or entry.name.endswith((".smoothing", ".down", ".up")):
            raise Error(
                "rotation, smoothing and a low-rank branch need fpq's own layout"
            )
        if not (scheme := entry.scheme):
            if (
                len(entry.shape) == 2
                and entry.name.endswith(".weight")
                and not entry.is_table
            ):
                self.ignored.add(entry.layer)
                # A loader may know a router by another name than the file's.
                if ROUTER.search(entry.name):
                    self.ignored.add(r"re:.*\.(router|gate)$")
            return {entry.name: entry.read()}
        if misfit := self.find_misfit(entry, scheme):
            raise Error(misfit)
        layout, q, bits = get_format(scheme), entry.read(), scheme.element_bits
        scales = q.parts[1] if scheme.scale == E8M0 else q.scales
        arrays = {
            "weight_scale": scales.reshape(1)
            if scheme.block == (None, None)
            else scales
        }
        if layout == "pack-quantized":
            codes = q.codes.view(BYTE) ^ (
                0 if scheme.has_zero_points else 1 << (bits - 1)
            )
            arrays |= {
                "weight_packed": pack_words(codes, bits),
                "weight_shape": np.array(q.shape, I64),
            }
            if scheme.has_zero_points:
                arrays["weight_zero_point"] = pack_words(q.parts[2].T, bits).T
        else:
            arrays |= (
                {"weight_packed": q.parts[0]} if bits == 4 else {"weight": q.codes}
            )
        if scheme.outer:
            arrays["weight_global_scale"] = q.parts[2].reshape(1)
        group = {
            "format": layout,
            "weights": get_args(scheme, False),
            "input_activations": self.describe_input(entry, arrays),
        }
        self.groups[json.dumps(group)].append(entry.layer)
        return {f"{entry.layer}.{name}": array for name, array in arrays.items()}

    def take_metadata(self) -> dict[str, str]:
        return {"format": "pt"}

    def get_config(self) -> dict[str, Any]:
        ranked = sorted(self.groups.items(), key=lambda item: -len(item[1]))
        groups = {
            f"group_{index}": json.loads(group)
            | {"targets": layers if index else ["Linear"]}
            for index, (group, layers) in enumerate(ranked)
        }
        layouts = {group["format"] for group in groups.values()} or {"dense"}
        return {
            "quant_method": "compressed-tensors",
            "quantization_status": "compressed",
            "format": layouts.pop() if len(layouts) == 1 else "mixed-precision",
            "config_groups": groups,
            "ignore": sorted(self.ignored.difference(*self.groups.values())),
        }
