"""Tells which weights calibration could not fit, and why."""

import collections
import warnings

from .._errors import Remark
from .._layers import list_some

# Fewer rows than this say too little of a layer's inputs to fit it to them.
MIN_TOKENS = 32


class Fallbacks:
    """The weights that are rounded to nearest, by the reason."""

    def __init__(self) -> None:
        self.names: dict[str, list[str]] = collections.defaultdict(list)

    def add(self, name: str, reason: str) -> None:
        self.names[reason].append(name)

    def add_scarce(self, name: str, tokens: int) -> None:
        """Notes a weight that too few tokens reach."""
        if tokens:
            self.add(name, f"calibration gave each fewer than {MIN_TOKENS} tokens")
        else:
            self.add(name, "no token of the calibration reached them")

    def report(self) -> None:
        lines = [
            f"weights rounded to nearest, since {reason}: {list_some(names)}"
            for reason, names in self.names.items()
        ]
        if lines:
            warnings.warn(Remark(*lines), stacklevel=4)
