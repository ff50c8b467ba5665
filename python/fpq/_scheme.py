"""How a tensor's values are stored."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from . import _native
from ._native import Span
from ._types import BYTE, DType, Shape, ValueType, get_tensor_type

parse_scheme = functools.lru_cache(maxsize=4096)(_native.parse_scheme)


class Part(NamedTuple):
    """One of the arrays that store a tensor."""

    name: str
    shape: Shape
    dtype: DType

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


@functools.lru_cache(maxsize=4096)
def list_parts(stored: str) -> tuple[Part, ...]:
    parts = []
    for name, fields in get_tensor_type(stored).get_parts():
        part = ValueType(*fields)
        dtype = BYTE if part.element == "i8" else part.dtype
        parts.append(Part(name, part.shape or (), dtype))
    return tuple(parts)


class Level(NamedTuple):
    """One level of a scheme's scales, as docs/formats.md describes them."""

    type: str
    #: A size of None or 0 is a whole dimension.
    block: Sequence[int | None] = ()
    span: Span = Span.BLOCK
    divides: bool = False
    offset: str | None = None


def build_scheme(element: str, *levels: Level) -> "Scheme":
    """Returns the scheme of an element type under levels of scales."""
    rows = [
        (kind, [size or 0 for size in block], span, divides, offset)
        for kind, block, span, divides, offset in levels
    ]
    return Scheme(_native.build_scheme(element, rows))


class Scheme:
    """A quantization format: an element type, a block shape and levels of scales.

    Wherever an option takes a `Scheme`, its name works too.

    Args:
        scheme: A name such as "mxfp4", or a scheme spelled out in MLIR syntax. See
            docs/formats.md.

    Attributes:
        name: The scheme's name, or its spelled-out form if it has none.
        spelling: The spelled-out form.
        element: The MLIR name of the element type.
        element_bits: The width of one element's code.
        block: The shape of a block, in which None means a whole dimension.
        scale: The MLIR name of the block scales' type, or None if there are none.

    Example:
        assert fpq.Scheme("mxfp4").bits_per_weight == 4.25
    """

    def __init__(self, scheme: "str | Scheme") -> None:
        text = str(scheme).encode("ascii", "backslashreplace").decode()
        name, spelling, element, bits, has_tensor_scale, rows = parse_scheme(text)
        self.name, self.spelling = name, spelling
        self.element, self.element_bits = element, bits
        #: Whether one f32 scales the whole tensor, which calibration can fix.
        self.has_tensor_scale = has_tensor_scale
        self.levels = tuple(Level(row[0], tuple(row[1]), *row[2:]) for row in rows)
        spans = {level.span: level for level in self.levels}
        first, nested = spans.get(Span.BLOCK), spans.get(Span.NESTED)
        outer = spans.get(Span.TENSOR) or spans.get(Span.MATRIX)
        self.scale = first.type if first else None
        #: The sizes of a block's last dimensions. None is a whole one.
        self.block = tuple(size or None for size in first.block) if first else ()
        offset = first.offset if first else None
        self.has_zero_points = offset == "i8"
        #: Whether each block has a value that is added to its scaled elements.
        self.has_offsets = offset not in (None, "i8")
        #: How many elements share a scale of the scales, as in GGUF's K-quants.
        self.super_block = (
            spans[Span.SUPER_BLOCK].block[0] if Span.SUPER_BLOCK in spans else None
        )
        #: "global" multiplies the scales, and "divisor" divides them.
        self.outer = ("divisor" if outer.divides else "global") if outer else None
        self.per_matrix = Span.MATRIX in spans
        self.nested = nested.block[0] if nested else None

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self):
            raise AttributeError(f"the {name} of a scheme is read-only")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return {"spelling": self.spelling}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Scheme.__init__(self, state["spelling"])

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"Scheme({self.name!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Scheme) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def with_blocks(self, **changes: Any) -> "Scheme":
        """Returns a copy of the scheme with different block scales.

        Args:
            changes: New fields for the block scales, such as `block` or `type`.
        """
        first, *others = self.levels
        return build_scheme(self.element, first._replace(**changes), *others)

    def with_global(self, **changes: Any) -> "Scheme":
        """Returns a copy of the scheme with a different global scale, if it has one.

        Args:
            changes: New fields for the global scale, such as `divides` or `span`.
        """
        if not self.outer:
            return self
        *others, last = self.levels
        return build_scheme(self.element, *others, last._replace(**changes))

    def for_each_matrix(self) -> "Scheme":
        """Returns the variant in which each expert's matrix has a global scale."""
        return self.with_global(span=Span.MATRIX)

    def spell_type(self, shape: Sequence[int]) -> str:
        """Returns the text of the MLIR type of an f32 tensor in this scheme.

        Args:
            shape: The shape of the tensor.
        """
        return str(ValueType(tuple(shape), "f32", self.name))

    def get_parts(self, shape: Sequence[int]) -> list[Part]:
        """Returns the `name`, `shape` and `dtype` of each array that stores a tensor.

        Args:
            shape: The shape of the tensor.
        """
        return list(list_parts(self.spell_type(shape)))

    def count_bytes(self, shape: Sequence[int]) -> int:
        """Returns the size of a tensor in bytes, including its scales.

        Args:
            shape: The shape of the tensor.
        """
        return sum(part.nbytes for part in self.get_parts(shape))

    @property
    def bits_per_weight(self) -> float:
        """The mean number of bits per element of a large matrix, including scales."""
        shape = (1,) * (len(self.block) - 2) + (2**24, 2**24)
        return round(8 * self.count_bytes(shape) / math.prod(shape), 5)
