"""What the peers that take exact activations share: weights, and their checks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import fpq

from .problem import Matrix, Weights

# Sums in f32 are off by about 1e-6, and activations in f16 would be by 2e-4.
MAX_EXACT_ERROR = 2e-5
# Flipping each nibble's top bit turns an i4 into a u4 whose zero point is 8.
NIBBLE_SIGNS = 0x88


class Expanded(Exception):
    """A peer widens the weights as it loads them, so it is no peer in that format."""


class Quantized:
    """The weights in one of fpq's 4-bit schemes, so that peers get its values."""

    def __init__(self, weights: Weights, scheme: str) -> None:
        self.scheme, self.n, self.k = scheme, weights.n, weights.k
        tensor = fpq.quantize(weights.values, scheme)
        self.codes, self.scales, *rest = tensor.parts
        self.global_scale = np.array(rest[0]) if rest else None
        self.block: int = self.k // self.scales.shape[1]
        self.stored_bytes = sum(part.nbytes for part in self.get_copy(0))
        self.copies = weights.count_copies(self.stored_bytes)
        self.decoded: Matrix = tensor.dequantize()[: self.n]

    def get_copy(self, i: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """Returns codes and scales. Copies differ, so that no peer can merge them."""
        return self.codes[i : i + self.n], self.scales[i : i + self.n]

    def require_exact(self, peer: str, x: Matrix, product: Matrix) -> None:
        """Stops unless `product`, by the first copy, has only f32's rounding."""
        exact = x[:4] @ self.decoded.T
        error = np.linalg.norm(product[:4] - exact) / np.linalg.norm(exact)
        if not error < MAX_EXACT_ERROR:
            raise SystemExit(
                f"bench: {peer} is not exact in {self.scheme} at M = {len(x)}:"
                f" it is off by {error:.2g}"
            )
