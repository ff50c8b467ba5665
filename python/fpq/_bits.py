"""Rows of narrow codes as little-endian bit streams."""

import numpy as np

from ._types import Array


def pack_codes(codes: Array, width: int, row_bytes: int) -> Array:
    """Takes a code in the low bits of each byte, and pads each row with zeros."""
    rows = np.zeros((*codes.shape[:-1], row_bytes), np.uint8)
    if width == 4:
        rows[..., : (codes.shape[-1] + 1) // 2] = codes[..., ::2] & 15
        rows[..., : codes.shape[-1] // 2] |= codes[..., 1::2] << 4
        return rows
    if width < 8:
        bits = np.unpackbits(codes[..., None], -1, width, "little")
        bits = bits.reshape(*codes.shape[:-1], codes.shape[-1] * width)
        codes = np.packbits(bits, -1, "little")
    rows[..., : codes.shape[-1]] = codes
    return rows


def unpack_codes(rows: Array, width: int, length: int) -> Array:
    if width >= 8:
        return rows[..., : length * width // 8]
    if width == 4:
        pairs = np.stack([rows & 15, rows >> 4], -1)
        return pairs.reshape(*rows.shape[:-1], 2 * rows.shape[-1])[..., :length]
    bits = np.unpackbits(rows, -1, length * width, "little")
    bits = bits.reshape(*rows.shape[:-1], length, width)
    return np.packbits(bits, -1, "little")[..., 0]
