"""Checksums of a matrix's rows, which show any change to its bits.

A row's checksum is the dot product of its words with random 31-bit keys, modulo
2^64. A change to one word always alters it, and any other change escapes with a
probability of 2^-31. It reads the matrix once, and keeps no copy.
"""

import functools

import torch
from torch import Tensor

from .._objects import get_kernel
from .._operators.launch import launch

WORDS = {2: torch.int16, 4: torch.int32}


@functools.cache
def draw_keys(count: int, device: torch.device) -> Tensor:
    generator = torch.Generator().manual_seed(0)
    keys = torch.randint(1, 2**31, (count,), generator=generator, device="cpu")
    return keys.to(device, torch.int32)


@functools.cache
def write_checksums(word: str) -> str:
    words, keys, sums = f"tensor<?x?x{word}>", "tensor<?xi32>", "tensor<?xi64>"
    return f"""func.func @main(%words: {words}, %keys: {keys}) -> {sums} {{
      %first = arith.constant 0 : index
      %rows = tensor.dim %words, %first : {words}
      %zero = arith.constant 0 : i64
      %empty = tensor.empty(%rows) : {sums}
      %zeros = linalg.fill ins(%zero : i64) outs(%empty : {sums}) -> {sums}
      %sums = linalg.generic {{
          indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>,
                           affine_map<(i, j) -> (i)>],
          iterator_types = ["parallel", "reduction"]}}
          ins(%words, %keys : {words}, {keys}) outs(%zeros : {sums}) {{
        ^bb0(%word: {word}, %key: i32, %sum: i64):
          %wide_word = arith.extui %word : {word} to i64
          %wide_key = arith.extui %key : i32 to i64
          %product = arith.muli %wide_word, %wide_key : i64
          %next = arith.addi %sum, %product : i64
          linalg.yield %next : i64
      }} -> {sums}
      return %sums : {sums} }}"""


def compute_checksums(w: Tensor) -> Tensor:
    """Returns an int64 for each row of a matrix of 16-bit or 32-bit elements."""
    words = w.detach().view(WORDS[w.itemsize])
    keys = draw_keys(w.shape[1], w.device)
    return launch(get_kernel, write_checksums(f"i{8 * w.itemsize}"), [words, keys])
