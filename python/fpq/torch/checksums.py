"""Checksums of a matrix's rows, which show any change to its bits.

A row's checksum is the dot product of its words with random 31-bit keys, modulo
2^64. A change to one word always alters it, and any other change escapes with a
probability of 2^-31. It reads the matrix once, and keeps no copy.
"""

import functools

import torch
from torch import Tensor

from .._builder import Builder
from .._objects import get_kernel
from .._operators.launch import launch
from .._types import DYNAMIC

WORDS = {2: torch.int16, 4: torch.int32}


@functools.cache
def draw_keys(count: int, device: torch.device) -> Tensor:
    generator = torch.Generator().manual_seed(0)
    keys = torch.randint(1, 2**31, (count,), generator=generator, device="cpu")
    return keys.to(device, torch.int32)


@functools.cache
def write_checksums(word: str) -> str:
    b = Builder()
    inputs = b.argument((DYNAMIC, DYNAMIC), word), b.argument((DYNAMIC,), "i32")
    body = f"""%word = arith.extui %a : {word} to i64
      %key = arith.extui %b : i32 to i64
      %r = arith.muli %word, %key : i64"""
    return b.finish(b.generic("ij,j->i", inputs, body, "i64"))


def compute_checksums(w: Tensor) -> Tensor:
    """Returns an int64 for each row of a matrix of 16-bit or 32-bit elements."""
    words = w.detach().view(WORDS[w.itemsize])
    keys = draw_keys(w.shape[1], w.device)
    return launch(get_kernel, write_checksums(f"i{8 * w.itemsize}"), [words, keys])
