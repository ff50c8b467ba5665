"""The checkpoints of AutoGPTQ and GPTQModel.

A layer has `qweight`, [K * bits / 32, N], in which each column is a bit stream, and
`qzeros`, [groups, N * bits / 32], in which each row is. Its `scales` are [groups, N].
"""

import re
from collections.abc import Iterator

import numpy as np

from .._bits import unpack_codes
from .._config import Config
from .._types import BYTE, Array
from . import activation_order
from .entries import Arrays, Entry
from .files import Stored
from .groupwise import Grouping, Layer, Settings, get_word_counts, transpose

FORMATS = "gptq", "gptq_v2"
WIDTHS = 2, 3, 4, 8
# GPTQModel can pack these too, with their groups across the tokens.
EMBEDDING = re.compile(r"(.*\.)?(embed_tokens|embed_in|wte|\w+_embeddings)")


def get_format(config: Config) -> str:
    name = (config.get("format", str) or "gptq").lower()
    if config.fields.get("is_marlin_format"):
        name = "marlin"
    if name not in FORMATS:
        raise config.complain(
            f"fpq does not read GPTQ's format '{name}', only {' and '.join(FORMATS)}"
        )
    return name


def is_from_gptqmodel(config: Config) -> bool:
    return "gptqmodel" in str(config.get_section("meta").fields.get("quantizer"))


def unpack_zeros(words: Array, grouping: Grouping, config: Config) -> Array:
    """Returns the zero points as [N, groups]. The format `gptq` stores each less one.

    A zero point of 0 then wraps around. GPTQModel subtracts from whole words, where
    it also borrows from the next code, so the addition has to carry.
    """
    bits, is_lowered = grouping.bits, get_format(config) == "gptq"
    largest = (1 << bits) - 1
    carries = is_lowered and 32 % bits == 0 and is_from_gptqmodel(config)
    if carries:
        ones = np.uint32(0xFFFFFFFF // largest)
        words = words.view(np.uint32) + ones
    zeros = unpack_codes(words.view(BYTE), bits, grouping.rows)
    if is_lowered and not carries:
        zeros = (zeros + 1) & largest
    return transpose(zeros)


def read_layer(arrays: Arrays, config: Config, name: str, codes: Stored) -> Entry:
    if (bits := config.require("bits", int)) not in WIDTHS:
        raise config.complain(
            f"fpq reads GPTQ at 2, 3, 4 and 8 bits, but '{name}' has {bits}"
        )
    if EMBEDDING.fullmatch(name):
        raise codes.complain("is a packed embedding table, which fpq does not read")
    words, rows = get_word_counts(codes)
    columns = words * 32 // bits
    # The oldest checkpoints have no `g_idx`. Only it tells if the last word is padded.
    g_idx = arrays.left.pop(f"{name}.g_idx", None)
    if g_idx and len(g_idx.shape) == 1 and -(-g_idx.shape[0] * bits // 32) == words:
        (columns,) = g_idx.shape
    grouping = Grouping.get(config, bits, rows, columns)
    has_activation_order = bool(config.get("desc_act", bool))
    if has_activation_order and not g_idx and grouping.groups > 1:
        raise codes.complain(f"needs '{name}.g_idx' for desc_act, which is missing")

    scales = arrays.take(f"{name}.scales", codes).expect((grouping.groups, rows))
    zeros = arrays.take(f"{name}.qzeros", codes).expect(
        (grouping.groups, grouping.count_words(rows)), dtypes=(codes.dtype,)
    )
    layer = Layer(
        name,
        grouping,
        codes,
        scales,
        zeros,
        arrange_codes=transpose,
        arrange_scales=transpose,
        arrange_zeros=lambda words: unpack_zeros(words, grouping, config),
    )
    entry = layer.describe(claims_symmetry=config.get("sym", bool) is not False)
    if not g_idx:
        return entry
    return activation_order.apply(entry, g_idx, has_activation_order)


def read(arrays: Arrays, config: Config) -> Iterator[Entry]:
    get_format(config)
    settings = Settings(config)
    for name, codes in arrays.find(".qweight"):
        with codes.blamed():
            yield read_layer(arrays, settings.find(name), name, codes)
