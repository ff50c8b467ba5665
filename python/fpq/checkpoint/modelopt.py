"""The exports of NVIDIA Model Optimizer."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._activations import Activations
from .._config import Config
from .._scheme import Scheme
from .._sealing import seal
from .._tensor import QuantizedTensor
from .._types import BYTE, ELEMENTS, FLOATS, NARROW
from . import grids
from .entries import Arrays, Entry
from .files import Stored
from .grids import E2M1, MATRIX, ROW, Block
from .source import Folder

E4M3 = "f8E4M3FN"
CODE_TYPES = {E2M1: BYTE, E4M3: NARROW[E4M3], "i8": ELEMENTS["i8"]}


class Algorithm(NamedTuple):
    """What a `quant_algo` stores."""

    element: str
    #: The default, or None if each row or matrix has one scale.
    group_size: int | None
    #: The scheme of the input, in which `{}` stands for the group size.
    activations: str | None
    has_global_scale: bool = False
    has_square_tiles: bool = False
    #: Whether the experts of Llama 4 and gpt-oss have their groups along K.
    groups_experts_along_k: bool = False


NVFP4 = Algorithm(E2M1, 16, None, has_global_scale=True, groups_experts_along_k=True)
ALGORITHMS = {
    "FP8": Algorithm(E4M3, None, "fp8_tensor"),
    "FP8_PER_CHANNEL_PER_TOKEN": Algorithm(E4M3, None, "fp8_row"),
    "FP8_PB_WO": Algorithm(E4M3, 128, None, has_square_tiles=True),
    "MXFP8": Algorithm(E4M3, 32, "<f8E4M3FN, block = [{}], scale = f8E8M0FNU>"),
    "MXFP4": Algorithm(E2M1, 32, "<f4E2M1FN, block = [{}], scale = f8E8M0FNU>"),
    "W4A16_MXFP4": Algorithm(E2M1, 32, None),
    "W4A8_MXFP4_FP8": Algorithm(E2M1, 32, "fp8_tensor"),
    "NVFP4": NVFP4._replace(
        activations="<f4E2M1FN, block = [{}], scale = f8E4M3FN, global = f32>"
    ),
    "W4A16_NVFP4": NVFP4,
    "W4A8_NVFP4_FP8": Algorithm(E2M1, 32, "fp8_tensor", has_global_scale=True),
    "W8A16": Algorithm("i8", None, None),
    "W8A8_SQ_PER_CHANNEL": Algorithm("i8", None, "<i8, block = [*, *], scale = f32>"),
}


def find_config(origin: Folder, quantization: Config) -> Config:
    """Adds the fields of `hf_quant_config.json`, which older exports have alone."""
    method = quantization.get("quant_method", str)
    if method and not method.lower().startswith("modelopt"):
        return quantization
    own = origin.read_config("hf_quant_config.json").get_section("quantization")
    fields = dict(own.fields)
    for config in (quantization.get_section("quantization"), quantization):
        fields |= {key: x for key, x in config.fields.items() if x is not None}
    if not method and "quant_algo" not in fields:
        return quantization
    place = quantization.place if quantization.fields else own.place
    return Config(place, fields | {"quant_method": "modelopt"})


def get_algorithm(config: Config) -> Algorithm | None:
    """Returns None if the configuration leaves it to each layer."""
    name = (config.get("quant_algo", str) or "MIXED_PRECISION").upper()
    if name != "MIXED_PRECISION" and name not in ALGORITHMS:
        raise config.complain(
            f"fpq does not read the quant_algo '{name}';"
            f" it reads {', '.join(ALGORITHMS)} and MIXED_PRECISION"
        )
    return ALGORITHMS.get(name)


def find_layer_config(config: Config, name: str) -> Config:
    """Under mixed precision, experts are listed by the module that holds them."""
    layers = config.get_section("quantized_layers")
    while name := name.rpartition(".")[0]:
        if name in layers.fields:
            fields = layers.get_section(name).fields
            return Config(f"{config.place}: layer '{name}'", fields)
    return config


def get_group_size(config: Config) -> int | None:
    """Reads the group size from the top level, or from compressed-tensors' fields."""
    groups = config.get_section("config_groups")
    places = [config]
    if len(groups.fields) == 1:
        places.append(groups.get_section(*groups.fields).get_section("weights"))
    for place in places:
        size = place.get("group_size", int)
        if size is None and place.fields.get("block_structure"):
            size = place.require_sizes("block_structure")[-1]
        if size is not None and size <= 0:
            raise place.complain(f"'group_size' must be positive, but is {size}")
        if size:
            return size
    return None


def infer_algorithm(codes: Stored, scales: Stored, is_static: bool) -> Algorithm:
    """Infers a layer's algorithm from its arrays, where no configuration names it."""
    if codes.dtype == ELEMENTS["i8"]:
        return ALGORITHMS["W8A8_SQ_PER_CHANNEL" if is_static else "W8A16"]
    if scales.dtype in FLOATS and len(scales.shape) > len(codes.shape):
        return ALGORITHMS["FP8_PB_WO"]
    if scales.dtype in FLOATS:
        is_per_tensor = is_static or scales.shape in ((), (1,))
        return ALGORITHMS["FP8" if is_per_tensor else "FP8_PER_CHANNEL_PER_TOKEN"]

    if codes.dtype != BYTE:
        name = "MXFP8"
    elif scales.dtype == NARROW[E4M3]:
        name = "NVFP4" if is_static else "W4A16_NVFP4"
    else:
        name = "W4A8_MXFP4_FP8" if is_static else "W4A16_MXFP4"
    # The two arrays differ along one axis. A wrong shape is reported later.
    length = codes.nbytes * (2 if codes.dtype == BYTE else 1)
    size = length // max(scales.nbytes, 1)
    if size.bit_count() == 1:
        return ALGORITHMS[name]._replace(group_size=size)
    return ALGORITHMS[name]


def read_nvfp4(entry: Entry) -> QuantizedTensor:
    """Model Optimizer writes negative zeros, and decodes them as positive ones."""
    q, codes = entry.read(), np.arange(16, dtype=BYTE)
    codes[8] = 0
    pairs = (codes[:, None] << 4 | codes).reshape(-1)
    return QuantizedTensor(q.scheme, q.shape, [seal(pairs[q.parts[0]]), *q.parts[1:]])


def describe_weight(
    algorithm: Algorithm,
    codes: Stored,
    scales: Stored,
    global_scale: Stored | None,
    transposed: bool,
) -> Entry:
    """`transposed` codes are [E, K, N], with groups along either axis."""
    size = algorithm.group_size
    block: Block = (size, size) if algorithm.has_square_tiles else (1, size)
    if not size:
        block = MATRIX if grids.fits(scales, codes.shape, MATRIX) else ROW
    if not size or algorithm.has_square_tiles:
        scales.expect(dtypes=tuple(FLOATS))
    elif not global_scale:
        scales.expect(dtypes=(BYTE, NARROW["f8E8M0FNU"]))
    if transposed and algorithm.has_square_tiles and len(scales.shape) == 5:
        # The grid has the shape [E, N, 1, K, 1], but the export reshapes it to
        # [E, K, N], with no transposition, before it divides the weights by it.
        experts, n, _, k, _ = scales.shape
        scales.expect((experts, n, 1, k, 1))
        scales = dataclasses.replace(scales, shape=(experts, k, n))
    is_along_k = algorithm.groups_experts_along_k or not size
    entry = grids.describe(
        codes.expect(dtypes=(CODE_TYPES[algorithm.element],)),
        algorithm.element,
        scales,
        block,
        global_scale,
        packed_in_columns=transposed and is_along_k,
    )
    if transposed and not is_along_k:
        entry = grids.transpose(entry)
    if global_scale:
        entry = dataclasses.replace(entry, read=functools.partial(read_nvfp4, entry))
    return dataclasses.replace(entry, transposed=transposed)


def describe_input(algorithm: Algorithm, scale: float | None) -> Activations | None:
    if not algorithm.activations:
        return None
    scheme = algorithm.activations.format(algorithm.group_size)
    if Scheme(scheme).scale == "f8E8M0FNU":
        return Activations(scheme, "rceil")
    if scale and scheme == "fp8_row":
        scheme = "fp8_tensor"
    return Activations(scheme, scale=scale)


def read_layer(
    arrays: Arrays, config: Config, prefix: str, scales: Stored
) -> Iterator[Entry]:
    """`prefix` is `NAME.`, or `NAME_` for the experts of Llama 4 and gpt-oss."""
    is_stack = prefix.endswith("_")
    codes = arrays.take(prefix[:-1] if is_stack else f"{prefix}weight", scales)
    grids.verify_rank(codes)
    input_scale = grids.take_input_scale(arrays, f"{prefix}input_scale", codes)
    config = find_layer_config(config, codes.name)
    algorithm = get_algorithm(config)
    if not algorithm or codes.dtype != CODE_TYPES[algorithm.element]:
        algorithm = infer_algorithm(codes, scales, input_scale is not None)
    elif algorithm.group_size and (size := get_group_size(config)):
        algorithm = algorithm._replace(group_size=size)

    global_scale = None
    if algorithm.has_global_scale:
        global_scale = arrays.take(f"{prefix}weight_scale_2", codes)
    transposed = is_stack and len(codes.shape) == 3
    entry = describe_weight(algorithm, codes, scales, global_scale, transposed)
    yield dataclasses.replace(entry, activations=describe_input(algorithm, input_scale))

    if factors := arrays.left.pop(f"{prefix}pre_quant_scale", None):
        if algorithm.element != "i8" or len(codes.shape) != 2:
            raise factors.complain("is AWQ's input scale, which fpq does not read")
        # SmoothQuant multiplies the input by these, as fpq's own smoothing does.
        factors.expect(entry.shape[-1:], dtypes=tuple(FLOATS))
        name, shape = f"{prefix}smoothing", factors.shape
        yield Entry(name, shape, None, factors.dtype, factors.nbytes, factors.read)


def read(arrays: Arrays, config: Config) -> Iterator[Entry]:
    # Some algorithms store no scales, so each is checked before any array is.
    layers = config.get_section("quantized_layers")
    get_algorithm(config)
    for layer in layers.fields:
        get_algorithm(find_layer_config(config, f"{layer}.weight"))
    for prefix, scales in arrays.find("weight_scale"):
        with scales.blamed():
            yield from read_layer(arrays, config, prefix, scales)
    grids.verify_all_scaled(arrays)
