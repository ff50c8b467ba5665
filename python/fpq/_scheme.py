"""How a tensor's values are stored."""

import functools
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from . import _native
from ._types import BYTE, DType, Shape, ValueType, spell_shape

FIELDS = re.compile(
    r"<(?P<element>.*?)(, block = \[(?P<block>[^]]*)\], scale = (?P<scale>\w+))?"
    r"(?P<zero_point>, zero_point = i8)?(, (?P<outer>global|divisor) = f32)?"
    r"(?P<per_matrix> per_matrix)?(, nested = (?P<nested>\d+))?>"
)


class Part(NamedTuple):
    """One of the arrays that store a tensor."""

    name: str
    shape: Shape
    dtype: DType

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


@functools.lru_cache(maxsize=4096)
def parse_type(text: str) -> _native.TensorType:
    return _native.TensorType(text)


class Scheme:
    """A name such as "mxfp4", or a scheme spelled out as in MLIR."""

    def __init__(self, scheme: "str | Scheme") -> None:
        text = str(scheme).encode("ascii", "backslashreplace").decode()
        parsed = parse_type(f"!fpq.tensor<{'?x' * 8}f32, {text}>")
        self.name: str = parsed.print_scheme()
        self.spelling: str = parsed.spell_out_scheme()
        fields = FIELDS.fullmatch(self.spelling)
        assert fields
        self.element: str = fields["element"]
        self.scale: str | None = fields["scale"]
        #: The sizes of a block's last dimensions. None is a whole one.
        self.block: tuple[int | None, ...] = tuple(
            None if size == "*" else int(size)
            for size in re.findall(r"[\d*]+", fields["block"] or "")
        )
        self.has_zero_points: bool = bool(fields["zero_point"])
        #: "global" multiplies the scales, and "divisor" divides them.
        self.outer: str | None = fields["outer"]
        self.per_matrix: bool = bool(fields["per_matrix"])
        self.nested: int | None = int(fields["nested"] or 0) or None

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self):
            raise AttributeError(f"the {name} of a scheme is read-only")
        super().__setattr__(name, value)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"Scheme({self.name!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Scheme) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def has_tensor_scale(self) -> bool:
        """Whether one f32 scales the whole tensor, which calibration can fix."""
        return bool(self.outer) or (self.block, self.scale) == ((None, None), "f32")

    def respell(self, old: str, new: str) -> "Scheme":
        return Scheme(self.spelling.replace(old, new))

    def for_each_matrix(self) -> "Scheme":
        """Returns the scheme in which each expert has its own global scale."""
        if not self.outer or self.per_matrix:
            return self
        return self.respell(f"{self.outer} = f32", f"{self.outer} = f32 per_matrix")

    def spell_type(self, shape: Sequence[int], element: str = "f32") -> str:
        return f"!fpq.tensor<{spell_shape(shape)}{element}, {self.name}>"

    def get_parts(self, shape: Sequence[int]) -> list[Part]:
        """Returns the plain layout of a tensor."""
        names = ["data"] + ["scales"] * bool(self.scale)
        names += ["zero_points"] * self.has_zero_points + ["global"] * bool(self.outer)
        names += ["nested_scales", "nested_offset", "nested_map"] * bool(self.nested)
        types = map(ValueType.parse, parse_type(self.spell_type(shape)).get_parts())
        return [
            Part(name, part.shape or (), BYTE if part.element == "i8" else part.dtype)
            for name, part in zip(names, types, strict=True)
        ]

    def count_bytes(self, shape: Sequence[int]) -> int:
        return sum(part.nbytes for part in self.get_parts(shape))

    @property
    def bits_per_weight(self) -> float:
        """Of a large matrix, with its scales."""
        shape = (1,) * (len(self.block) - 2) + (2**24, 2**24)
        return round(8 * self.count_bytes(shape) / math.prod(shape), 5)

    @property
    def element_bits(self) -> int:
        return count_element_bits(self)


# Python 3.11's `cached_property` takes a lock, which a fork may leave held.
@functools.lru_cache(maxsize=4096)
def count_element_bits(scheme: Scheme) -> int:
    length = 8 * ((scheme.block or (1,))[-1] or 1)
    return 8 * scheme.get_parts((1,) * 7 + (length,))[0].shape[-1] // length
