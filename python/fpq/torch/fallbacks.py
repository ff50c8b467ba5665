"""Tells which weights calibration could not fit, and why."""

import collections
import contextlib
import warnings
from collections.abc import Iterator

from .._errors import Remark
from .._layers import list_some

# Fewer rows than this say too little of a layer's inputs to fit it to them.
MIN_TOKENS = 32


class Fallbacks:
    """The weights that are rounded to nearest, by the reason."""

    def __init__(self) -> None:
        self.names: dict[str, list[str]] = collections.defaultdict(list)
        #: The blocks that are fitted without some of their gradients.
        self.blocks: dict[str, list[str]] = collections.defaultdict(list)

    def add(self, name: str, reason: str) -> None:
        self.names[reason].append(name)

    def add_scarce(self, name: str, tokens: int) -> None:
        """Notes a weight that too few tokens reach."""
        if tokens:
            self.add(name, f"calibration gave each fewer than {MIN_TOKENS} tokens")
        else:
            self.add(name, "no token of the calibration reached them")

    def add_untuned(self, block: str, reason: str) -> None:
        if block not in self.blocks[reason]:
            self.blocks[reason].append(block)

    @contextlib.contextmanager
    def differentiating(self, *blocks: str) -> Iterator[None]:
        """Notes a failure, and goes on. Many models for inference have no backward."""
        try:
            yield
        except (RuntimeError, TypeError) as error:
            cause = str(error).partition("\n")[0]
            for block in blocks:
                self.add_untuned(block, f"differentiating them fails ({cause})")

    def report(self) -> None:
        lines = [
            f"weights rounded to nearest, since {reason}: {list_some(names)}"
            for reason, names in self.names.items()
        ]
        lines += [
            f"blocks not tuned by gradient, since {reason}: {list_some(names)}"
            for reason, names in self.blocks.items()
        ]
        if lines:
            warnings.warn(Remark(*lines), stacklevel=4)
