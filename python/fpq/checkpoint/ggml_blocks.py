"""Takes ggml's blocks apart. Each function is given one block in each row."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._bits import pack_codes
from .._errors import Error
from .._types import Array


def unzip(runs: Array, width: int = 4) -> Array:
    """Returns the lowest field of each byte in a run, then the next, and so on."""
    fields = [(runs >> low) & (2**width - 1) for low in range(0, 8, width)]
    return np.concatenate(fields, -1)


def unzip_each(blocks: Array, run: int, width: int = 4) -> Array:
    """The same for each `run` of bytes in a block."""
    count, length = blocks.shape
    runs = blocks.reshape(count, length // run, run)
    return unzip(runs, width).reshape(count, length * 8 // width)


def unzip_e2m1(halves: Array) -> Array:
    """Unpacks E2M1 codes. ggml reads a negative zero as a positive one."""
    codes = unzip(halves)
    codes[codes == 8] = 0
    return codes


def unzip_five_bits(blocks: Array) -> Array:
    """Takes four bytes with each code's top bit, and then the nibbles."""
    tops = np.unpackbits(blocks[:, :4], -1, bitorder="little")
    codes: Array = tops << 4 | unzip(blocks[:, 4:])
    return codes


def split_mxfp4(blocks: Array) -> list[Array]:
    if (blocks[:, 0] == 255).any():
        raise Error("a scale is 2^128, which MX reads as NaN")
    return [unzip_e2m1(blocks[:, 1:]), blocks[:, 0]]


def split_nvfp4(blocks: Array) -> list[Array]:
    """Its scales have no sign, and no NaN."""
    scales = np.where(blocks[:, :4] == 0x7F, 0, blocks[:, :4] & 0x7F)
    if (scales == 0x7F).any():
        raise Error("a scale is 480, which E4M3 reads as NaN")
    return [unzip_e2m1(blocks[:, 4:].reshape(-1, 8)), scales]


def split_factors(halves: Array) -> list[Array]:
    """Takes `d` and `dmin`. ggml subtracts minimums, where fpq adds offsets."""
    return [halves[:, :2], halves[:, 2:] ^ np.array([0, 0x80], np.uint8)]


def split_six_bit_levels(blocks: Array) -> list[Array]:
    """Takes the 16 bytes that start a block of Q4_K or Q5_K.

    Of eight scales or minimums, the first four fill the low bits of a byte each. The
    others have their top bits there, and their nibbles in the last four bytes.
    """
    streams = []
    for first, nibbles in (
        (blocks[:, 4:8], blocks[:, 12:16] & 15),
        (blocks[:, 8:12], blocks[:, 12:16] >> 4),
    ):
        codes = np.concatenate([first & 63, first >> 6 << 4 | nibbles], -1)
        streams.append(pack_codes(codes, 6, 6))
    return [*streams, *split_factors(blocks[:, :4])]


def split_q2_k(blocks: Array) -> list[Array]:
    levels = [pack_codes(each, 4, 8) for each in (blocks[:, :16], blocks[:, :16] >> 4)]
    return [
        unzip_each(blocks[:, 16:80], 32, 2),
        *levels,
        *split_factors(blocks[:, 80:]),
    ]


def split_q5_k(blocks: Array) -> list[Array]:
    codes = unzip(blocks[:, 16:48], 1) << 4 | unzip_each(blocks[:, 48:], 32)
    return [codes, *split_six_bit_levels(blocks)]


def split_q6_k(blocks: Array) -> list[Array]:
    tops = unzip_each(blocks[:, 128:192], 32, 2)
    codes = tops << 4 | unzip_each(blocks[:, :128], 64)
    return [codes ^ 32, blocks[:, 192:208], blocks[:, 208:]]


def split_iq4_xs(blocks: Array) -> list[Array]:
    scales = unzip_each(blocks[:, 2:4], 1, 2) << 4 | unzip_each(blocks[:, 4:8], 1)
    return [unzip_each(blocks[:, 8:], 16), pack_codes(scales ^ 32, 6, 6), blocks[:, :2]]


class Format(NamedTuple):
    scheme: str
    #: Gives the codes, and then the bytes of each further part.
    split: Callable[[Array], list[Array]]


WITH_OFFSETS = "block = [32], scale = f16, offset = f16"

# ggml stores a signed code plus half its range, which flips its top bit.
FORMATS = {
    "Q4_0": Format("int4", lambda b: [unzip(b[:, 2:]) ^ 8, b[:, :2]]),
    "Q4_1": Format(
        f"<ui4, {WITH_OFFSETS}>", lambda b: [unzip(b[:, 4:]), b[:, :2], b[:, 2:4]]
    ),
    "Q5_0": Format(
        "<i5, block = [32], scale = f16>",
        lambda b: [unzip_five_bits(b[:, 2:]) ^ 16, b[:, :2]],
    ),
    "Q5_1": Format(
        f"<ui5, {WITH_OFFSETS}>",
        lambda b: [unzip_five_bits(b[:, 4:]), b[:, :2], b[:, 2:4]],
    ),
    "Q8_0": Format("<i8, block = [32], scale = f16>", lambda b: [b[:, 2:], b[:, :2]]),
    "Q2_K": Format(
        "<ui2, block = [16], scale = ui4, offset = ui4, super_block = 256>", split_q2_k
    ),
    "Q4_K": Format(
        "q4_k", lambda b: [unzip_each(b[:, 16:], 32), *split_six_bit_levels(b)]
    ),
    "Q5_K": Format("q5_k", split_q5_k),
    "Q6_K": Format("q6_k", split_q6_k),
    "IQ4_NL": Format("iq4_nl", lambda b: [unzip(b[:, 2:]), b[:, :2]]),
    "IQ4_XS": Format(
        "<!fpq.iq4_nl, block = [32], scale = i6, super_block = 256>", split_iq4_xs
    ),
    "MXFP4": Format("mxfp4", split_mxfp4),
    "NVFP4": Format("<f4E2M1FN, block = [16], scale = f8E4M3FN>", split_nvfp4),
}
