"""Chooses each next token from the logits."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from .._types import Array


@dataclasses.dataclass
class Sampler:
    """Applies its fields in the order that Transformers does."""

    random: np.random.Generator
    repetition_penalty: float = 1.0
    #: Zero takes the likeliest token.
    temperature: float = 0.0
    #: Zero keeps all.
    top_k: int = 0
    top_p: float = 1.0

    def choose(self, logits: Array, earlier: Sequence[int]) -> int:
        if (penalty := self.repetition_penalty) != 1:
            seen, logits = logits[earlier], logits.copy()
            logits[earlier] = np.where(seen < 0, seen * penalty, seen / penalty)
        if not self.temperature:
            return int(logits.argmax())
        count = min(self.top_k or len(logits), len(logits))
        best = np.argpartition(-logits, count - 1)[:count]
        best = best[np.argsort(-logits[best], kind="stable")]
        scores = logits[best].astype(np.float64)
        totals = np.exp((scores - scores[0]) / self.temperature).cumsum()
        # The nucleus ends with the token that takes it to `top_p`.
        mass = totals[totals.searchsorted(self.top_p * totals[-1])]
        return int(best[totals.searchsorted(self.random.random() * mass)])
