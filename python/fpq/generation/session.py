"""A text that grows, and the part of it that the model's cache holds."""

import itertools
from collections.abc import Collection, Iterator, Sequence

from .._errors import Error
from .engines import Engine
from .sampling import Sampler


def verify_length(length: int, context: int) -> None:
    if not length:
        raise Error("the prompt has no tokens")
    if length > context:
        raise Error(
            f"the prompt has {length} tokens, but the context is {context};"
            " --context sets that, up to the model's limit"
        )


class Session:
    def __init__(
        self,
        engine: Engine,
        sampler: Sampler,
        context: int,
        stops: Collection[int],
        short_context: int | None = None,
    ) -> None:
        """Past `short_context`, LongRoPE rotates all keys by other frequencies."""
        self.engine, self.sampler = engine, sampler
        self.context, self.stops = context, stops
        self.short_context = short_context or context
        #: The tokens in the cache, and how many of the last prompt's were not.
        self.cached: list[int] = []
        self.prefilled = 0

    @property
    def is_full(self) -> bool:
        return len(self.cached) == self.context

    def generate(self, prompt: Sequence[int], count: int) -> Iterator[int]:
        """Gives up to `count` tokens, and ends before a stop token."""
        verify_length(len(prompt), self.context)
        # The prompt's last token runs in any case, for its logits.
        pairs = zip(self.cached, prompt[:-1], strict=False)
        kept = sum(
            1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)
        )
        if kept < len(self.cached) and not self.engine.can_rewind:
            kept = 0
        del self.cached[kept:]
        pending = list(prompt[kept:])
        self.prefilled = len(pending)
        for _ in range(count):
            if self.is_full:
                return
            if 0 <= self.short_context - len(self.cached) < len(pending):
                self.cached, pending = [], self.cached + pending
            logits = self.engine.run(pending, len(self.cached))
            self.cached += pending
            token = self.sampler.choose(logits, self.cached)
            if token in self.stops:
                return
            yield token
            pending = [token]
