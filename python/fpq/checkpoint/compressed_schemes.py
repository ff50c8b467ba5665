"""Spells schemes as compressed-tensors' configuration does."""

from typing import Any

from .._activations import Activations
from .._config import Config
from .._errors import Error
from .._scheme import Scheme
from .._types import FLOATS
from .compressed_tensors import E4M3, E8M0, FLOAT_ELEMENTS, get_scheme

NVFP4 = Scheme("nvfp4").with_global(divides=True)
NAMED_FORMATS = {
    "mxfp4": "mxfp4-pack-quantized",
    "mxfp8_e4m3": "mxfp8-quantized",
    NVFP4.name: "nvfp4-pack-quantized",
}


def get_args(scheme: Scheme, is_input: bool) -> dict[str, Any]:
    """The inverse of `get_scheme`."""
    bits, is_float = scheme.element_bits, scheme.element in FLOAT_ELEMENTS.values()
    args: dict[str, Any] = {"num_bits": bits, "type": "float" if is_float else "int"}
    args |= {"symmetric": not scheme.has_zero_points, "dynamic": is_input}
    if not any(scheme.block):
        row = "token" if is_input else "channel"
        args["strategy"] = row if len(scheme.block) == 1 else "tensor"
    elif len(scheme.block) == 1:
        args["strategy"] = "tensor_group" if scheme.outer else "group"
        args["group_size"] = scheme.block[0]
    else:
        args["strategy"] = "block"
        args["block_structure"] = [size or 0 for size in scheme.block]
    if scheme.scale in (E4M3, E8M0):
        dtype = "uint8" if scheme.scale == E8M0 else "float8_e4m3fn"
        args["scale_dtype"] = f"torch.{dtype}"
    return args


def verify_scheme(scheme: Scheme) -> None:
    is_plain = (
        scheme.scale in FLOATS.values()
        and scheme.element in (E4M3, "i8", "i4", "ui4", "ui8")
        and not (scheme.outer or scheme.nested)
        and get_scheme(Config("", get_args(scheme, False)), str(scheme.scale)) == scheme
    )
    if not is_plain and scheme.name not in NAMED_FORMATS:
        raise Error(
            f"compressed-tensors has no layout for {scheme}; fpq's own holds any"
            " scheme, and floats that are quantized for this format get one that fits"
        )


def get_format(scheme: Scheme, activations: Activations | None) -> str:
    """Returns the name of the layout for these weights, or raises an error."""
    verify_scheme(scheme)
    if activations:
        inputs = Scheme(activations.scheme)
        verify_scheme(inputs)
        if get_args(inputs, True)["strategy"] == "block":
            raise Error(f"compressed-tensors has no activations in tiles, as {inputs}")
        if inputs.outer and activations.scale is None:
            raise Error(
                "compressed-tensors needs a static scale for activations in nvfp4;"
                " a recipe from `fpq calibrate` has one"
            )
    if scheme.name in NAMED_FORMATS:
        return NAMED_FORMATS[scheme.name]
    if scheme.element == E4M3:
        return "float-quantized"
    # vLLM takes plain bytes only for a matmul of integers.
    is_unpacked = scheme.element == "i8" and activations
    return "int-quantized" if is_unpacked else "pack-quantized"
