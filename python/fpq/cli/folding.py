"""Spells names that differ only in their numbers as one, as in `layers.{0..29}.up`."""

import collections
import itertools
import re
from collections.abc import Hashable, Iterable, Sequence

# A number is a whole word between dots, so `fc1` and `fc2` stay two layers.
NUMBER = re.compile(r"(?<![^.])(0|[1-9][0-9]{0,8})(?![^.])")
#: For each number in a name, the values that it takes. All their combinations exist.
Box = tuple[tuple[int, ...], ...]


def spell_numbers(numbers: Sequence[int]) -> str:
    if len(numbers) == 1:
        return str(numbers[0])
    runs = []
    for _, pairs in itertools.groupby(enumerate(numbers), lambda p: p[1] - p[0]):
        first, *others = (number for _, number in pairs)
        runs.append(f"{first}..{others[-1]}" if others else str(first))
    return "{" + ",".join(runs) + "}"


def merge(boxes: dict[Box, list[int]], axis: int) -> dict[Box, list[int]]:
    """Joins the boxes that differ in this number alone, and their members."""
    groups = collections.defaultdict(list)
    for box in boxes:
        groups[box[:axis], box[axis + 1 :]].append(box)
    merged = {}
    for (before, after), alike in groups.items():
        values = tuple(sorted(value for box in alike for value in box[axis]))
        merged[*before, values, *after] = [i for box in alike for i in boxes[box]]
    return merged


def fold(items: Iterable[tuple[str, Hashable]]) -> list[tuple[str, list[int]]]:
    """Returns patterns, each with the positions of exactly the names that it spells.

    Each item is a name and its kind, and only names of one kind share a pattern. The
    patterns are in the order of their first names.
    """
    families: dict[tuple[tuple[str, ...], Hashable], dict[Box, list[int]]] = {}
    for position, (name, kind) in enumerate(items):
        pieces = NUMBER.split(name)
        box: Box = tuple((int(number),) for number in pieces[1::2])
        families.setdefault((tuple(pieces[::2]), kind), {})[box] = [position]
    patterns = []
    for ((first, *words), _), boxes in families.items():
        for axis in reversed(range(len(words))):
            boxes = merge(boxes, axis)
        for box, members in boxes.items():
            pairs = zip(map(spell_numbers, box), words, strict=True)
            patterns.append((first + "".join(map("".join, pairs)), members))
    return sorted(patterns, key=lambda pattern: min(pattern[1]))
