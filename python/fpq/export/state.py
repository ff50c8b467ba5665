"""All that a model keeps between calls, as the arguments that they update."""

import collections

from .._builder import Builder, Size, Value
from .._types import Shape
from .cache import Cache, CacheFormat

#: The kind and the shape of each layer's keys, values and recurrent states.
Layout = list[tuple[str, Shape]]
CACHED = "keys", "values"


class State:
    """Layers of one kind and shape share their arrays, along a first dimension."""

    def __init__(self, builder: Builder, layout: Layout, format: CacheFormat) -> None:
        self.builder, self.layout, self.format = builder, layout, format
        counts: collections.Counter[tuple[str, Shape]] = collections.Counter()
        #: For each place in the layout, its index in its stack.
        self.layers = []
        for each in layout:
            self.layers.append(counts[each])
            counts[each] += 1
        self.stacks = {
            (kind, shape): Cache(
                builder,
                (count, *shape[1:]) if kind in CACHED else (count, *shape),
                format if kind in CACHED else CacheFormat("f32"),
            )
            for (kind, shape), count in counts.items()
        }
        #: The indices of the first token that is being added, and past the last.
        self.start, self.end = "%position", "%end"

    def get_stack(self, place: int) -> Cache:
        return self.stacks[self.layout[place]]

    def rotate(self, place: int, x: Value) -> Value:
        """Keys and queries are both rotated, which keeps their products."""
        kind, shape = self.layout[place]
        size = self.format.get_rotation(shape[-1]) if kind == "keys" else 1
        return self.builder.hadamard(x, size)

    def extend(self, place: int, x: Value) -> None:
        corner: list[Size] = [self.layers[place], 0, self.start, 0]
        self.get_stack(place).insert(self.rotate(place, x), corner)

    def read(self, place: int) -> Value:
        """Returns a layer's keys or values so far, where they lie."""
        _, heads, _, size = self.layout[place][1]
        corner = [self.layers[place], 0, 0, 0]
        return self.get_stack(place).slice(corner, [1, heads, self.end, size])

    def read_floats(self, place: int) -> Value:
        """Returns a copy as long as the context, for a model's own code to read."""
        builder, x = self.builder, self.read(place)
        x = builder.dequantize(x) if self.get_stack(place).scheme else x
        x = self.rotate(place, builder.convert(x, "f32"))
        return builder.insert(x, builder.zeros(self.layout[place][1]), [0] * 4)

    def drop_unused(self, x: Value, dim: int) -> Value:
        """Cuts a dimension that is as long as the context down to the tokens so far."""
        sizes = [*x.shape[:dim], self.end, *x.shape[dim + 1 :]]
        return self.builder.slice(x, [0] * len(sizes), sizes)

    def read_recurrent(self, place: int) -> Value:
        shape = self.layout[place][1]
        corner = [self.layers[place], *[0] * len(shape)]
        return self.builder.slice(self.get_stack(place).whole, corner, [None, *shape])

    def write_recurrent(self, place: int, x: Value) -> None:
        self.get_stack(place).insert(x, [self.layers[place], *[0] * len(x.shape)])

    def get_parts(self) -> list[Value]:
        """Returns the new value of each parameter."""
        return [part for stack in self.stacks.values() for part in stack.get_parts()]
