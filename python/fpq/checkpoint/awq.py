"""The checkpoints of AutoAWQ, in its layouts `gemm` and `gemv`."""

import re
from collections.abc import Iterator

import numpy as np

from .._bits import pack_codes, unpack_codes
from .._config import Config
from .._types import BYTE, F32, FLOATS, Array
from .entries import Arrays, Entry
from .files import Stored
from .groupwise import Grouping, Layer, Settings, get_word_counts, transpose

BITS, CODES_PER_WORD = 4, 8
# In `gemm`, the nibble of a word that holds each of its eight outputs.
NIBBLES = 0, 4, 1, 5, 2, 6, 3, 7
# The divisors of an activation function's results, in Falcon, BLOOM and others.
ACTIVATION_SCALES = re.compile(r"(.*\.)(act|gelu_impl)\.scales")


def unpack_outputs(words: Array) -> Array:
    """Turns words of [X, N / 8] into a byte for each code, as [N, X]."""
    columns = transpose(words)
    codes = np.empty((len(columns), CODES_PER_WORD, len(words)), BYTE)
    for output, nibble in enumerate(NIBBLES):
        codes[:, output] = (columns >> BITS * nibble) & 15
    return codes.reshape(-1, len(words))


def read_gemm(arrays: Arrays, config: Config, name: str, codes: Stored) -> Layer:
    """`qweight` is [K, N / 8], `qzeros` [groups, N / 8] and `scales` [groups, N]."""
    columns, words = get_word_counts(codes)
    grouping = Grouping.get(config, BITS, words * CODES_PER_WORD, columns)
    scales = arrays.take(f"{name}.scales", codes)
    zeros = arrays.take(f"{name}.qzeros", codes)
    return Layer(
        name,
        grouping,
        codes,
        scales.expect((grouping.groups, grouping.rows)),
        zeros.expect((grouping.groups, words), dtypes=(codes.dtype,)),
        arrange_codes=lambda x: pack_codes(unpack_outputs(x), BITS, -(-columns // 2)),
        arrange_scales=transpose,
        arrange_zeros=unpack_outputs,
    )


def read_gemv(arrays: Arrays, config: Config, name: str, codes: Stored) -> Layer:
    """Each array has a row for each output. Those of the groups are padded."""
    rows, words = get_word_counts(codes)
    grouping = Grouping.get(config, BITS, rows, words * CODES_PER_WORD)
    # The words of zero points come in runs that cover at least 1024 columns.
    groups, run = grouping.groups, max(1, 128 // grouping.group_size)
    width = -(-grouping.count_words(groups) // run) * run
    scales = arrays.take(f"{name}.scales", codes)
    zeros = arrays.take(f"{name}.qzeros", codes)
    return Layer(
        name,
        grouping,
        codes,
        scales.expect((rows, width * CODES_PER_WORD)),
        zeros.expect((rows, width), dtypes=(codes.dtype,)),
        arrange_codes=lambda x: x,
        arrange_scales=lambda x: x[:, :groups].copy(),
        arrange_zeros=lambda x: unpack_codes(x.view(BYTE), BITS, groups).copy(),
    )


VERSIONS = {"gemm": read_gemm, "gemv": read_gemv}


def get_version(config: Config) -> str:
    version = (config.get("format", str) or "gemm").lower()
    if (config.get("backend", str) or "").lower() == "llm-awq":
        version = "llm-awq"
    if version not in VERSIONS:
        raise config.complain(
            f"fpq does not read AWQ's version '{version}',"
            f" only {' and '.join(VERSIONS)}"
        )
    return version


def describe_smoothing(divisors: Stored, parent: str, weights: list[Entry]) -> Entry:
    """Describes an activation's divisors as the smoothing of the layer after it."""
    divisors.expect(dtypes=tuple(FLOATS))
    readers = [
        entry
        for entry in weights
        if entry.name.startswith(parent) and entry.shape[-1:] == divisors.shape
    ]
    if len(readers) != 1:
        raise divisors.complain(
            "must scale the input of one quantized layer beside it,"
            f" but fits {len(readers)}"
        )
    return Entry(
        f"{readers[0].layer}.smoothing",
        divisors.shape,
        None,
        F32,
        divisors.nbytes,
        lambda: 1 / divisors.read().astype(F32),
    )


def read(arrays: Arrays, config: Config) -> Iterator[Entry]:
    read_layer, settings = VERSIONS[get_version(config)], Settings(config)
    weights = []
    for name, codes in arrays.find(".qweight"):
        own = settings.find(name)
        if (bits := own.require("bits", int)) != BITS:
            raise own.complain(f"fpq reads AWQ at 4 bits, but '{name}' has {bits}")
        is_symmetric = own.get("sym", bool) or own.get("zero_point", bool) is False
        with codes.blamed():
            weights.append(read_layer(arrays, own, name, codes).describe(is_symmetric))
    yield from weights
    for match in filter(None, map(ACTIVATION_SCALES.fullmatch, list(arrays.left))):
        yield describe_smoothing(arrays.left.pop(match[0]), match[1], weights)
