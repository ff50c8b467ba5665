"""FP8 as DeepSeek and Transformers store it: in tiles, by rows, or with one scale.

DeepSeek-V4 has its experts in MXFP4, under the same names and the same method.
"""

import dataclasses
from collections.abc import Iterator

from .._activations import Activations
from .._config import Config
from .._types import BYTE, ELEMENTS, NARROW
from . import grids
from .entries import TRANSPOSED, Arrays, Entry
from .files import Stored
from .grids import E2M1, MATRIX, ROW, STACK, Block

FP8 = {
    dtype: name for name, dtype in NARROW.items() if name.startswith(("f8E4", "f8E5"))
}
# Two E2M1 codes in each byte, the first in the low nibble.
PACKED_FP4, FP4_BLOCK = (BYTE, ELEMENTS["i8"]), (1, 32)
# What the names of the scales end in, and what that replaces in the weight's name.
# All of them are multipliers, even `scale_inv`.
SCALE_SUFFIXES = {
    "weight_scale_inv": "weight",
    "weight_scale": "weight",
    "_proj_scale_inv": "_proj",
    "_proj_scale": "_proj",
    ".qscale_weight": ".weight",
    ".scale": ".weight",
}
# Norms and routers have parameters with these names too.
AMBIGUOUS_SUFFIXES = ".scale", "_proj_scale"
INPUT_SCALES = "input_scale", "activation_scale", "qscale_act"


def has_scaled_weights(arrays: Arrays) -> bool:
    """Detects DeepSeek's own converter, which writes `scale` and no configuration."""
    return any(
        stored.dtype in FP8 and f"{name.removesuffix('.weight')}.scale" in arrays.left
        for name, stored in arrays.left.items()
    )


def get_tile(config: Config) -> Block:
    if config.fields.get("weight_block_size"):
        sizes = config.require_sizes("weight_block_size")
        if len(sizes) != 2 or 0 in sizes:
            raise config.complain(
                f"'weight_block_size' must be two positive sizes, but is {list(sizes)}"
            )
        return sizes[0], sizes[1]
    if (config.get("quant_method", str) or "").lower() == "mxfp8":
        return 1, 32
    return MATRIX if "weight_block_size" in config.fields else (128, 128)


def find_block(codes: Stored, scales: Stored, tile: Block) -> Block:
    """Returns a tensor's tile shape, which may differ from the configuration's."""
    is_grid = len(scales.shape) == len(codes.shape)
    for block in (tile, MATRIX, ROW) if is_grid else (MATRIX, ROW):
        if grids.fits(scales, codes.shape, block):
            return block
    if not is_grid or 0 in scales.shape:
        return tile
    # Only tiles whose sizes are powers of two cannot be mistaken for ragged ones.
    (n, k), (rows, columns) = codes.shape[-2:], scales.shape[-2:]
    sizes = n // rows, k // columns
    is_whole = n % rows == 0 and k % columns == 0
    return sizes if is_whole and all(s.bit_count() == 1 for s in sizes) else tile


def describe_input(
    arrays: Arrays, config: Config, codes: Stored, scales: Stored, block: Block
) -> Activations:
    name = codes.name
    prefix = name.removesuffix("weight") if name.endswith(".weight") else f"{name}_"
    stored = [grids.take_input_scale(arrays, prefix + s, codes) for s in INPUT_SCALES]
    static = next(filter(None, stored), None)
    if static or block == MATRIX:
        return Activations("fp8_tensor", scale=static)
    if block == ROW:
        return Activations("fp8_row")
    if scales.dtype.itemsize == 1 or config.get("scale_fmt", str) == "ue8m0":
        return Activations(
            f"<f8E4M3FN, block = [{block[1]}], scale = f8E8M0FNU>", "rceil"
        )
    return Activations(f"<f8E4M3FN, block = [{block[1]}], scale = f32>")


def find_weights(arrays: Arrays) -> Iterator[tuple[Stored, Stored]]:
    """Takes the codes and the scales of each weight."""
    for suffix, ending in SCALE_SUFFIXES.items():
        for stem, scales in arrays.find(suffix):
            codes = arrays.left.get(stem + ending)
            has_codes = codes and codes.dtype.itemsize == 1
            if suffix in AMBIGUOUS_SUFFIXES and not has_codes:
                arrays.left[scales.name] = scales
            else:
                yield arrays.take(stem + ending, scales), scales


def read(arrays: Arrays, config: Config) -> Iterator[Entry]:
    tile = get_tile(config)
    for codes, scales in find_weights(arrays):
        grids.verify_rank(codes.expect(dtypes=(*FP8, *PACKED_FP4)))
        if codes.dtype in PACKED_FP4:
            entry = grids.describe(codes, E2M1, scales, FP4_BLOCK)
            # Its input is FP8, in the same groups as that of the FP8 layers.
            block = tile
        else:
            block = find_block(codes, scales, tile)
            entry = grids.describe(codes, FP8[codes.dtype], scales, block)
        activations = describe_input(arrays, config, codes, scales, block)
        yield dataclasses.replace(entry, activations=activations)
    grids.verify_all_scaled(arrays)


def orient_experts(entries: list[Entry], model: Config) -> list[Entry]:
    """Makes each stack [E, N, K]. Only the model's sizes tell if it is stored so."""
    text = model.get_section("text_config")
    hidden = text.get("hidden_size", int) or model.get("hidden_size", int)
    transposed = model.get("model_type", str) in TRANSPOSED
    stacks = {e.name: e for e in entries if len(e.shape) == 3 and STACK.search(e.name)}

    def has_k_first(entry: Entry) -> bool:
        rows, columns = entry.shape[1:]
        if entry.name.endswith("down_proj"):
            return rows != columns == hidden
        return columns != rows == hidden

    # A square stack is stored as the others are.
    swaps = any(map(has_k_first, stacks.values())) if hidden else transposed
    for name, entry in stacks.items():
        entry = grids.transpose(entry) if swaps else entry
        stacks[name] = dataclasses.replace(entry, transposed=transposed)
    return [stacks.get(entry.name, entry) for entry in entries]
