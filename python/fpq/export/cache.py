"""The keys or the values of all layers, in any scheme."""

import math
from collections.abc import Sequence

from .._builder import Builder, Size, Value, spell_list
from .._errors import Error
from .._scheme import Scheme
from .._types import FLOATS, Shape

# Tokens arrive one by one, so a scale over all of them cannot follow the data. With
# this one, FP8 reaches 448, and NVFP4's scales are normal from 0.09 up to 2688.
TENSOR_SCALE = 1.0
# The largest that every target has a kernel for.
MAX_ROTATION = 256


class CacheFormat:
    """A float type, or a scheme in which each token can be quantized alone."""

    def __init__(self, name: str) -> None:
        self.element = name.lower() if name.lower() in FLOATS.values() else "f32"
        self.scheme = None if name.lower() == self.element else Scheme(name)
        if scheme := self.scheme:
            spans_tokens = any(size != 1 for size in scheme.block[:-1])
            if (
                scheme.nested
                or scheme.per_matrix
                or (spans_tokens and scheme.block != (None, None))
            ):
                raise Error(
                    f"a cache cannot be in {scheme}, whose scales span several tokens"
                )

    @property
    def scale_rule(self) -> str | None:
        """Below 8 bits, a search for the scales takes a third off the error."""
        scheme = self.scheme
        if not scheme or scheme.element_bits >= 8 or scheme.has_zero_points:
            return None
        return "mse" if scheme.scale and None not in scheme.block else None

    def get_rotation(self, head_size: int) -> int:
        """Returns the size of the Hadamard transform that spreads a key's outliers."""
        return math.gcd(head_size, MAX_ROTATION) if self.scheme else 1


class Cache:
    """Parameters of `builder` that hold one tensor, with a slice for each layer."""

    def __init__(self, builder: Builder, shape: Shape, format: CacheFormat) -> None:
        self.builder, self.scheme, self.scale_rule = (
            builder,
            format.scheme,
            format.scale_rule,
        )
        self.scale: Value | None = None
        if not self.scheme:
            self.whole = builder.argument(shape, format.element)
            return
        self.parts = [
            builder.argument(part.shape, FLOATS.get(part.dtype, "i8"))
            for part in self.scheme.get_parts(shape)
        ]
        parts = [*self.parts]
        if self.scheme.outer or self.scheme.block == (None, None):
            # The caller need not set this part, since each call does.
            text = f"arith.constant dense<{TENSOR_SCALE}> :"
            parts[-1] = builder.tensor(text, parts[-1].shape, parts[-1].element)
            self.scale = builder.tensor(text, (), parts[-1].element)
        self.whole = builder.assemble(parts, shape, self.scheme.name)

    def insert(self, x: Value, corner: Sequence[Size]) -> None:
        builder, whole = self.builder, self.whole
        if not self.scheme:
            self.whole = builder.insert(
                builder.convert(x, whole.element), whole, corner
            )
            return
        x = builder.quantize(x, self.scheme.name, self.scale_rule, scale=self.scale)
        text = f"fpq.insert_slice {x.name} into {whole.name}{spell_list(corner)}"
        self.whole = builder.tensor(
            f"{text} : {x.type} into", whole.shape, "f32", self.scheme.name
        )

    def slice(self, corner: Sequence[Size], sizes: Sequence[Size]) -> Value:
        """Returns a box of the tensor, where it lies."""
        if not self.scheme:
            return self.builder.slice(self.whole, corner, sizes)
        box = f"{spell_list(corner)}{spell_list(sizes)}"
        text = f"fpq.slice {self.whole.name}{box} : {self.whole.type} ->"
        return self.builder.tensor(text, sizes, "f32", self.scheme.name)

    def get_parts(self) -> list[Value]:
        """Returns the new value of each parameter."""
        if not self.scheme:
            return [self.whole]
        return self.builder.disassemble(self.whole, self.parts)
