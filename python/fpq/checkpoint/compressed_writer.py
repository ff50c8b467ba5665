"""Writes compressed-tensors' layouts, for vLLM and Transformers."""

import collections
import json
from typing import Any

import numpy as np

from .._bits import pack_codes
from .._scheme import Scheme
from .._types import BYTE, F32, Array
from .compressed_schemes import get_args, get_format
from .compressed_targets import Targets
from .compressed_tensors import E8M0, I32, I64
from .consumers import Consumers
from .entries import Entry

# Transformers passes each tensor that it stacks or splits through the decoder of the
# group that mentions experts. Only that of FP8 lets floats through; the others drop
# them. So floats need this group, which matches no layer.
FLOAT_EXPERTS = {
    "format": "float-quantized",
    "weights": get_args(Scheme("fp8_row"), False),
    "input_activations": None,
    "targets": ["re:(?!)experts"],
}


def pack_words(codes: Array, bits: int) -> Array:
    return pack_codes(codes, bits, -(-codes.shape[-1] * bits // 32) * 4).view(I32)


def describe_input(entry: Entry, arrays: dict[str, Array]) -> dict[str, Any] | None:
    """Returns how activations are quantized, and adds their scale to `arrays`."""
    if not (how := entry.activations):
        return None
    scheme = Scheme(how.scheme)
    args = get_args(scheme, True)
    if how.scale is not None:
        args["dynamic"] = "local" if scheme.outer else False
        name = "input_global_scale" if scheme.outer else "input_scale"
        arrays[name] = np.array([how.scale], F32)
    return args


class Encoder:
    """Takes the entries that `compressed_fitting.Fitter` gives."""

    def __init__(self, consumers: Consumers) -> None:
        self.consumers = consumers
        #: The names of the quantized tensors, by their group as JSON.
        self.groups: dict[str, list[str]] = collections.defaultdict(list)

    def encode(self, entry: Entry) -> dict[str, Array]:
        if not (scheme := entry.scheme):
            return {entry.name: entry.read()}
        layout = get_format(scheme, entry.activations)
        q, bits = entry.read(), scheme.element_bits
        scales = q.parts[1] if scheme.scale == E8M0 else q.scales
        is_per_tensor = scheme.block == (None, None)
        arrays = {"weight_scale": scales.reshape(1) if is_per_tensor else scales}
        if layout == "pack-quantized":
            sign = 0 if scheme.has_zero_points else 1 << (bits - 1)
            arrays["weight_packed"] = pack_words(q.codes.view(BYTE) ^ sign, bits)
            arrays["weight_shape"] = np.array(q.shape, I64)
            if scheme.has_zero_points:
                arrays["weight_zero_point"] = pack_words(q.parts[2].T, bits).T
        elif bits == 4:
            arrays["weight_packed"] = q.parts[0]
        else:
            arrays["weight"] = q.codes
        if scheme.outer:
            arrays["weight_global_scale"] = q.parts[2].reshape(1)
        group = {
            "format": layout,
            "weights": get_args(scheme, False),
            "input_activations": describe_input(entry, arrays),
        }
        self.groups[json.dumps(group)].append(entry.name)
        return {f"{entry.layer}.{name}": array for name, array in arrays.items()}

    def take_metadata(self) -> dict[str, str]:
        return {"format": "pt"}

    def get_config(self) -> dict[str, Any]:
        ranked = sorted(self.groups.items(), key=lambda item: -len(item[1]))
        targets = Targets(self.consumers, [n for _, names in ranked for n in names])
        groups = {}
        for index, (group, names) in enumerate(ranked):
            listed = targets.list_names(names) if index else targets.list_classes(names)
            groups[f"group_{index}"] = json.loads(group) | {"targets": listed}
        layouts = {group["format"] for group in groups.values()} or {"dense"}
        if self.consumers.transformers and targets.converts_floats:
            groups["float_experts"] = FLOAT_EXPERTS
        return {
            "quant_method": "compressed-tensors",
            "quantization_status": "compressed",
            "format": layouts.pop() if len(layouts) == 1 else "mixed-precision",
            "config_groups": groups,
            "ignore": targets.list_ignored(),
        }
