"""Writes f32 linalg on tensors, with loops named as in einsum."""

from collections.abc import Sequence
from typing import NamedTuple

# A dynamic size is the name of its value.
Size = int | str
ADD, COPY = "%r = arith.addf %a, %b : f32", "%r = arith.bitcast %a : f32 to f32"


class Tensor(NamedTuple):
    name: str
    shape: tuple[Size, ...]
    #: After a comma, a quantized tensor has its scheme.
    element: str = "f32"

    @property
    def type(self) -> str:
        sizes = (f"{size}x" if isinstance(size, int) else "?x" for size in self.shape)
        return (
            "!fpq." * ("," in self.element) + f"tensor<{''.join(sizes)}{self.element}>"
        )


def spell(sizes: Sequence[Size]) -> str:
    return f"[{', '.join(map(str, sizes))}]"


class Writer:
    def __init__(self) -> None:
        self.lines: list[str] = []

    def op(self, text: str) -> str:
        self.lines.append(f"  %v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def tensor(self, text: str, shape: Sequence[Size]) -> Tensor:
        """Adds an op whose text ends just before its result's type."""
        result = Tensor("", tuple(shape))
        return result._replace(name=self.op(f"{text} {result.type}"))

    def empty(self, shape: Sequence[Size]) -> Tensor:
        dynamic = ", ".join(size for size in shape if isinstance(size, str))
        return self.tensor(f"tensor.empty({dynamic}) :", shape)

    def zeros(self, shape: Sequence[Size]) -> Tensor:
        out, zero = self.empty(shape), self.op("arith.constant 0.0 : f32")
        fill = f"linalg.fill ins({zero} : f32) outs({out.name} : {out.type}) ->"
        return self.tensor(fill, shape)

    def generic(
        self, loops: str, inputs: Sequence[Tensor], body: str, **others: Size
    ) -> Tensor:
        """`body` reads %a, %b and so on, and sets %r, which other loops sum.

        `others` are the sizes of the loops that no input has.
        """
        sources, _, target = loops.partition("->")
        indices = [*sources.split(","), target]
        sizes = others | {
            loop: size
            for names, tensor in zip(indices, inputs, strict=False)
            for loop, size in zip(names, tensor.shape, strict=True)
        }
        order = [*target, *(loop for loop in sizes if loop not in target)]
        reduces = len(order) > len(target)
        out = (self.zeros if reduces else self.empty)([sizes[loop] for loop in target])
        if reduces:
            body += "\n%sum = arith.addf %out, %r : f32\nlinalg.yield %sum : f32"
        else:
            body += "\nlinalg.yield %r : f32"

        maps = (f"affine_map<({','.join(order)}) -> ({','.join(i)})>" for i in indices)
        kinds = ('"parallel"' if loop in target else '"reduction"' for loop in order)
        names = ", ".join(x.name for x in inputs)
        types = ", ".join(x.type for x in inputs)
        elements = (
            f"%{a}: {x.element}, " for a, x in zip("abcdef", inputs, strict=False)
        )
        return self.tensor(
            f"linalg.generic {{indexing_maps = [{', '.join(maps)}],"
            f" iterator_types = [{', '.join(kinds)}]}}"
            f" ins({names} : {types}) outs({out.name} : {out.type})"
            f" {{\n^bb0({''.join(elements)}%out: f32):\n{body}\n}} ->",
            out.shape,
        )

    def contract(self, loops: str, a: Tensor, b: Tensor) -> Tensor:
        return self.generic(loops, [a, b], "%r = arith.mulf %a, %b : f32")

    def slice(
        self, x: Tensor, offsets: Sequence[Size], sizes: Sequence[Size | None]
    ) -> Tensor:
        """A size of None takes one index, and drops its dimension."""
        box = (
            spell(offsets)
            + spell([size or 1 for size in sizes])
            + spell([1] * len(sizes))
        )
        shape = [size for size in sizes if size]
        return self.tensor(f"tensor.extract_slice {x.name}{box} : {x.type} to", shape)

    def insert(self, part: Tensor, whole: Tensor, offsets: Sequence[Size]) -> Tensor:
        sizes = [1] * (len(offsets) - len(part.shape)) + list(part.shape)
        box = spell(offsets) + spell(sizes) + spell([1] * len(sizes))
        text = (
            f"tensor.insert_slice {part.name} into {whole.name}{box} : {part.type} into"
        )
        return self.tensor(text, whole.shape)

    def split_last(self, x: Tensor, *sizes: int) -> Tensor:
        shape, last = (*x.shape[:-1], *sizes), len(x.shape) - 1
        groups = [[dim] for dim in range(last)] + [list(range(last, len(shape)))]
        text = f"tensor.expand_shape {x.name} {groups} output_shape {spell(shape)}"
        return self.tensor(f"{text} : {x.type} into", shape)

    def join_last(self, x: Tensor, count: int, size: int) -> Tensor:
        kept = len(x.shape) - count
        groups = [[dim] for dim in range(kept)] + [list(range(kept, len(x.shape)))]
        text = f"tensor.collapse_shape {x.name} {groups} : {x.type} into"
        return self.tensor(text, (*x.shape[:kept], size))
