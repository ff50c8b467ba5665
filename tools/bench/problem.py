"""What every contender multiplies."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]

# With few rows a model's weights come from memory, so the benchmark's do too.
COLD_BYTES = 512 << 20
COLD_MAX_ROWS = 16


def gaussian(rows: int, columns: int, seed: int) -> Matrix:
    return np.random.default_rng(seed).standard_normal((rows, columns), np.float32)


@dataclass
class Weights:
    """An [N, K] matrix, with spare rows so that its copies can differ."""

    n: int
    k: int

    def __post_init__(self) -> None:
        self.values = gaussian(
            self.n + self.count_copies(self.n * self.k // 4), self.k, 2
        )

    @staticmethod
    def count_copies(stored_bytes: int) -> int:
        return -(-COLD_BYTES // stored_bytes)

    def error(self, x: Matrix, product: Matrix) -> float:
        """Returns the relative RMS error against the unquantized product."""
        exact = x[:4] @ self.values[: self.n].T
        return float(np.linalg.norm(product[:4] - exact) / np.linalg.norm(exact))


def count_turns(x: Matrix, copies: int) -> int:
    """Returns how many copies of the weights calls on `x` take in turn."""
    return copies if len(x) <= COLD_MAX_ROWS else 1
