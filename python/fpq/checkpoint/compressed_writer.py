"""Writes compressed-tensors' layouts, for Transformers and other loaders."""

import collections
import json
from typing import Any

import numpy as np

from .._bits import pack_codes
from .._config import Config
from .._errors import Error
from .._scheme import Scheme
from .._types import BYTE, F32, FLOATS, Array, DType
from .compressed_tensors import (
    E4M3,
    E8M0,
    I32,
    I64,
    get_scheme,
)
from .entries import ADDITIONS, ROUTER, Entry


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
        if entry.hadamard > 1 or entry.name.endswith(ADDITIONS):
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
