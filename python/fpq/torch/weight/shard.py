"""One process's share of a weight.

Blocks, tiles and nested scales need not end where FSDP2 cuts a parameter. So the
bytes of all plain parts are laid end to end, and divided evenly among the indices of
the weight's first axis. A shard has no values until all shards are joined.
"""

import dataclasses
import itertools
from typing import Any

import torch
from torch import Tensor

from .encoded import Encoded

# Each part starts where any kernel can read it.
ALIGNMENT = 64


def locate_parts(skeleton: Encoded) -> list[int]:
    """Returns the offset of each part, and then the size of all."""
    sizes = (-(-slot.nbytes // ALIGNMENT) * ALIGNMENT for slot in skeleton.tensors)
    return [0, *itertools.accumulate(sizes)]


@dataclasses.dataclass(frozen=True)
class Shard:
    #: That of the whole weight, in the plain layout.
    skeleton: Encoded
    #: A row of bytes for each index of the first axis that it holds.
    rows: Tensor
    #: Until a weight's rows are copied into it, it stands for zeros.
    is_blank: bool = False
    #: If it is a padded slice of a weight, that slice, which still has values.
    origin: Tensor | None = None

    @classmethod
    def create_blank(cls, skeleton: Encoded, count: int, device: Any) -> "Shard":
        width = -(-locate_parts(skeleton)[-1] // skeleton.whole.size[0])
        rows = torch.zeros(count, width, dtype=torch.uint8, device=device)
        return cls(skeleton, rows, is_blank=True)

    @classmethod
    def create(cls, encoded: Encoded) -> "Shard":
        """Returns the shard that is the whole weight."""
        plain, count = encoded.to_plain(), encoded.whole.size[0]
        shard = cls(plain.skeleton, cls.create_blank(plain.skeleton, count, "cpu").rows)
        for target, source in zip(shard.join().tensors, plain.tensors, strict=True):
            target.copy_(source)
        return shard

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.rows), *self.skeleton.whole.size[1:])

    def join(self) -> Encoded:
        """Given all rows, returns the weight as views of them."""
        data, slots = self.rows.view(-1), self.skeleton.tensors
        tensors = [
            data[start : start + slot.nbytes].view(slot.dtype).view(slot.shape)
            for start, slot in zip(locate_parts(self.skeleton), slots, strict=False)
        ]
        return self.skeleton.fill(tensors)
