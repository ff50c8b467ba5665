"""NVIDIA Model Optimizer's NVFP4 and FP8."""

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np

from .._activations import Activations
from .._config import Config
from .._scheme import Scheme
from .._sealing import seal
from .._tensor import QuantizedTensor
from .._types import BYTE, NARROW
from .entries import Arrays, Entry, assemble, get_scale_type
from .files import Stored
from .source import Folder

E4M3 = NARROW["f8E4M3FN"]
ALGORITHMS = [
    "FP8",
    "FP8_PER_CHANNEL_PER_TOKEN",
    "MXFP8",
    "NVFP4",
    "W4A16_NVFP4",
    "MIXED_PRECISION",
]


def find_config(origin: Folder, quantization: Config) -> Config:
    """Older exports have their configuration only in a file of their own."""
    if "quant_method" in quantization.fields:
        return quantization
    own = origin.read_config("hf_quant_config.json").get_section("quantization")
    own = own if own.fields else quantization
    return (
        Config(own.place, own.fields | {"quant_method": "modelopt"})
        if "quant_algo" in own.fields
        else quantization
    )


def choose_fp8(scales: Stored) -> tuple[str, str]:
    """Returns the schemes of the weight and of its activations."""
    if scales.dtype == BYTE:
        return "mxfp8_e4m3", "mxfp8_e4m3"
    is_single = scales.shape in ((), (1,))
    weights = (
        f"<f8E4M3FN, block = [{'*, ' * is_single}*], scale = {get_scale_type(scales)}>"
    )
    return weights, "fp8_tensor" if is_single else "fp8_row"


def read_nvfp4(entry: Entry) -> QuantizedTensor:
    """Model Optimizer writes negative zeros, and decodes them as positive ones."""
    q, codes = entry.read(), np.arange(16, dtype=BYTE)
    codes[8] = 0
    pairs = (codes[:, None] << 4 | codes).reshape(-1)
    return QuantizedTensor(q.scheme, q.shape, [seal(pairs[q.parts[0]]), *q.parts[1:]])


def read(arrays: Arrays, config: Config) -> Iterator[Entry]:
    algorithm = (config.get("quant_algo", str) or "NVFP4").upper()
    if algorithm not in ALGORITHMS:
        raise config.complain(
            f"unknown quant_algo '{algorithm}'; fpq reads {', '.join(ALGORITHMS)}"
        )
    for layer, scales in arrays.find("weight_scale"):
        codes = arrays.take(f"{layer}weight", scales).expect(dtypes=(BYTE, E4M3))
        n, k = codes.get_matrix_shape()
        static = arrays.take_number(f"{layer}input_scale")
        if codes.dtype == BYTE:
            parts = [
                codes,
                scales.expect(dtypes=(E4M3,)),
                arrays.take(f"{layer}weight_scale_2", codes),
            ]
            how = (
                None
                if algorithm == "W4A16_NVFP4"
                else Activations("nvfp4", scale=static)
            )
            entry = assemble(
                codes.name, Scheme("nvfp4"), (n, 2 * k), parts, activations=how
            )
            yield dataclasses.replace(entry, read=functools.partial(read_nvfp4, entry))
        else:
            weights, activations = choose_fp8(scales)
            how = (
                Activations("fp8_tensor", scale=static)
                if static
                else Activations(activations)
            )
            yield assemble(
                codes.name, Scheme(weights), (n, k), [codes, scales], activations=how
            )
