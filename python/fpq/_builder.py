"""Writes a function in MLIR, from values that know their types.

b = Builder()
x = b.argument((DYNAMIC, 64))
text = b.finish(b.dequantize(b.quantize(x, "mxfp4")))
"""

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ._scheme import Scheme
from ._types import DYNAMIC, FLOATS, Shape, ValueType, get_shape

#: A dynamic size is the name of the value that holds it.
Size = int | str
ADD, MULTIPLY = "%r = arith.addf %a, %b : f32", "%r = arith.mulf %a, %b : f32"


class Value(NamedTuple):
    """A float, integer or quantized tensor."""

    name: str
    type: str
    shape: tuple[Size, ...]
    element: str


def spell_type(shape: Sequence[Size], element: str, scheme: str | None = None) -> str:
    sizes = tuple(DYNAMIC if isinstance(size, str) else size for size in shape)
    return str(ValueType(sizes, element, scheme))


def spell_operands(*values: Value) -> str:
    names, types = (value.name for value in values), (value.type for value in values)
    return f"{', '.join(names)} : {', '.join(types)}"


def spell_list(sizes: Iterable[Size]) -> str:
    return f"[{', '.join(map(str, sizes))}]"


def spell_string(name: str) -> str:
    """Escapes any byte of a name that could end its string."""
    text = "".join(
        chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}"
        for b in name.encode()
    )
    return f'"{text}"'


def spell_resource(name: str) -> str:
    return f"dense_resource<{spell_string(name)}>"


class Builder:
    """Collects the parameters and the ops of one function."""

    def __init__(self) -> None:
        self.parameters: list[str] = []
        self.lines: list[str] = []

    def parameter(self, kind: str, name: str = "") -> str:
        """Adds a parameter of any type, and returns its name."""
        name = name or f"%arg{len(self.parameters)}"
        self.parameters.append(f"{name}: {kind}")
        return name

    def op(self, text: str) -> str:
        """Adds any op with one result, and returns the name of that."""
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        return name

    def tensor(
        self,
        text: str,
        shape: Sequence[Size],
        element: str = "f32",
        scheme: str | None = None,
    ) -> Value:
        """Adds an op whose text ends just before its result's type."""
        kind = spell_type(shape, element, scheme)
        return Value(self.op(f"{text} {kind}"), kind, tuple(shape), element)

    def finish(
        self, *results: Value, name: str = "main", updates: Sequence[int] = ()
    ) -> str:
        """Returns the function. Its last results replace the arguments `updates`."""
        types = [result.type for result in results]
        for index, argument in enumerate(updates, len(types) - len(updates)):
            types[index] += f" {{fpq.updates = {argument}}}"
        header = f"@{name}({', '.join(self.parameters)}) -> ({', '.join(types)})"
        body = "\n".join([*self.lines, f"return {spell_operands(*results)}"])
        return f"func.func {header} {{\n{body}\n}}\n"

    def argument(self, shape: Shape, element: str = "f32", name: str = "") -> Value:
        """Adds a parameter that is a builtin tensor, and reads its dynamic sizes."""
        kind = spell_type(shape, element)
        name, sizes = self.parameter(kind, name), list[Size](shape)
        for dim, size in enumerate(shape):
            if size == DYNAMIC:
                sizes[dim] = self.get_size(name, kind, dim)
        return Value(name, kind, tuple(sizes), element)

    def index(self, number: int) -> str:
        return self.op(f"arith.constant {number} : index")

    def get_size(self, name: str, kind: str, dim: int) -> str:
        return self.op(f"tensor.dim {name}, {self.index(dim)} : {kind}")

    def weight(self, stored: str) -> Value:
        """Adds a parameter that is an `!fpq.tensor` of static shape, packed or not."""
        return Value(self.parameter(stored), stored, get_shape(stored), "f32")

    def resource(self, name: str, shape: Shape, element: str = "f32") -> Value:
        return self.tensor(f"arith.constant {spell_resource(name)} :", shape, element)

    def quantized_resource(self, name: str, shape: Shape, scheme: Scheme) -> Value:
        """Adds a constant whose parts are the resources `NAME.data` and so on."""
        parts = (
            f"{spell_resource(f'{name}.{part.name}')}"
            f" : {spell_type(part.shape, FLOATS.get(part.dtype, 'i8'))}"
            for part in scheme.get_parts(shape)
        )
        text = f"fpq.constant {spell_list(parts)} :"
        return self.tensor(text, shape, "f32", scheme.name)

    def empty(self, shape: Sequence[Size], element: str = "f32") -> Value:
        dynamic = ", ".join(size for size in shape if isinstance(size, str))
        return self.tensor(f"tensor.empty({dynamic}) :", shape, element)

    def zeros(self, shape: Sequence[Size], element: str = "f32") -> Value:
        literal = "0.0" if element in FLOATS.values() else "0"
        out = self.empty(shape, element)
        zero = self.op(f"arith.constant {literal} : {element}")
        text = f"linalg.fill ins({zero} : {element}) outs({spell_operands(out)}) ->"
        return self.tensor(text, shape, element)

    def generic(
        self,
        loops: str,
        inputs: Sequence[Value],
        body: str,
        element: str = "f32",
        **others: Size,
    ) -> Value:
        """Adds a `linalg.generic`, whose loops are named as in einsum.

        `body` reads %a, %b and so on, and sets %r, which is summed over the loops
        that the result lacks. `others` are the sizes of the loops that no input has.
        """
        sources, _, target = loops.partition("->")
        indices = [*sources.split(","), target]
        sizes = others | {
            loop: size
            for names, tensor in zip(indices, inputs, strict=False)
            for loop, size in zip(names, tensor.shape, strict=True)
        }
        order = [*target, *(loop for loop in sizes if loop not in target)]
        shape = [sizes[loop] for loop in target]
        if len(order) > len(target):
            out = self.zeros(shape, element)
            add = "arith.addf" if element in FLOATS.values() else "arith.addi"
            body += f"\n%sum = {add} %out, %r : {element}\nlinalg.yield %sum"
        else:
            out = self.empty(shape, element)
            body += "\nlinalg.yield %r"

        maps = (f"affine_map<({','.join(order)}) -> ({','.join(i)})>" for i in indices)
        kinds = ('"parallel"' if loop in target else '"reduction"' for loop in order)
        scalars = "".join(
            f"%{a}: {x.element}, " for a, x in zip("abcdef", inputs, strict=False)
        )
        text = (
            f"linalg.generic {{indexing_maps = {spell_list(maps)},"
            f" iterator_types = {spell_list(kinds)}}}"
            f" ins({spell_operands(*inputs)}) outs({spell_operands(out)})"
            f" {{\n^bb0({scalars}%out: {element}):\n{body} : {element}\n}} ->"
        )
        return self.tensor(text, shape, element)

    def slice(
        self, x: Value, offsets: Sequence[Size], sizes: Sequence[Size | None]
    ) -> Value:
        """Takes a box out of `x`. A size of None drops its dimension."""
        box = offsets, [size or 1 for size in sizes], [1] * len(sizes)
        text = f"tensor.extract_slice {x.name}{''.join(map(spell_list, box))}"
        shape = [size for size in sizes if size]
        return self.tensor(f"{text} : {x.type} to", shape, x.element)

    def insert(self, x: Value, whole: Value, corner: Sequence[Size]) -> Value:
        """Replaces a box of `whole`. `x` may lack the first dimensions."""
        sizes = [*[1] * (len(corner) - len(x.shape)), *x.shape]
        box = "".join(map(spell_list, (corner, sizes, [1] * len(corner))))
        text = f"tensor.insert_slice {x.name} into {whole.name}{box} : {x.type} into"
        return self.tensor(text, whole.shape, whole.element)

    def collapse(self, x: Value, split: int) -> Value:
        """Returns a matrix, whose rows run along the first `split` dimensions."""
        if len(x.shape) == 2:
            return x
        groups = [list(range(split)), list(range(split, len(x.shape)))]
        parts = x.shape[:split], x.shape[split:]
        shape = [functools.reduce(self.multiply_sizes, part) for part in parts]
        text = f"tensor.collapse_shape {x.name} {groups} : {x.type} into"
        return self.tensor(text, shape, x.element)

    def multiply_sizes(self, a: Size, b: Size) -> Size:
        if isinstance(a, int) and isinstance(b, int):
            return a * b
        a, b = (self.index(size) if isinstance(size, int) else size for size in (a, b))
        return self.op(f"arith.muli {a}, {b} : index")

    def expand(self, x: Value, dim: int, sizes: Sequence[Size]) -> Value:
        """Splits one dimension of a matrix."""
        if len(sizes) == 1:
            return x
        shape = (*x.shape[:dim], *sizes, *x.shape[dim + 1 :])
        split = 1 if dim else len(sizes)
        groups = [list(range(split)), list(range(split, len(shape)))]
        text = f"tensor.expand_shape {x.name} {groups} output_shape {spell_list(shape)}"
        return self.tensor(f"{text} : {x.type} into", shape, x.element)

    def concatenate(self, matrices: Sequence[Value]) -> Value:
        """Puts matrices of static widths side by side."""
        first, *others = matrices
        if not others:
            return first
        names, _, types = spell_operands(*matrices).partition(" : ")
        shape = first.shape[0], sum(int(x.shape[1]) for x in matrices)
        text = f"tensor.concat dim(1) {names} : ({types}) ->"
        return self.tensor(text, shape, first.element)

    def convert(self, x: Value, element: str) -> Value:
        """Converts floats to f32, or from it."""
        if x.element == element:
            return x
        op = "arith.extf" if element == "f32" else "arith.truncf"
        return self.tensor(f"{op} {spell_operands(x)} to", x.shape, element)

    def take_columns(
        self, x: Value, order: Value, experts: Value | None = None
    ) -> Value:
        """Gathers the columns of a matrix. `experts` picks each row's own order.

        Indices are clamped, so that a damaged file cannot cause a stray read.
        """

        def clamp(name: str, index: str, element: str, size: Size) -> str:
            return f"""%{name}_index = arith.index_cast {index} : {element} to index
              %{name}_last = arith.constant {int(size) - 1} : index
              %{name} = arith.minui %{name}_index, %{name}_last : index"""

        rows, columns = x.shape
        lines, index = ["%row = linalg.index 0 : index"], "%a"
        if experts:
            index = "%chosen"
            lines += [
                clamp("expert", "%a", experts.element, order.shape[0]),
                "%place = linalg.index 1 : index",
                f"{index} = tensor.extract {order.name}[%expert, %place]"
                f" : {order.type}",
            ]
        lines += [
            clamp("column", index, order.element, columns),
            f"%r = tensor.extract {x.name}[%row, %column] : {x.type}",
        ]
        loops, indices = ("t->tk", experts) if experts else ("k->tk", order)
        body = "\n".join(lines)
        return self.generic(loops, [indices], body, x.element, t=rows, k=columns)

    def hadamard(self, x: Value, size: int, signs: Sequence[int] = ()) -> Value:
        if size == 1:
            return x
        given = f"signs {spell_list(signs)}" if signs else ""
        text = f"fpq.hadamard {x.name} size {size} {given} :"
        return self.tensor(text, x.shape, x.element)

    def quantize(
        self,
        x: Value,
        scheme: str,
        scale_rule: str | None = None,
        rounding: str | None = None,
        seed: int = 0,
        scale: Value | None = None,
        offset: str | None = None,
    ) -> Value:
        """Adds an `fpq.quantize`. `offset` is the name of an i64."""
        text, attributes = f"fpq.quantize {x.name}", []
        if scale:
            text += f" scale({spell_operands(scale)})"
        if scale_rule:
            attributes.append(f"scale_rule = #fpq.scale_rule<{scale_rule}>")
        if rounding:
            attributes.append(f"rounding = #fpq.rounding<{rounding}>")
        if rounding == "stochastic":
            attributes.append(f"seed = {seed}")
            text += f" offset({offset})" if offset else ""
        text += f" {{{', '.join(attributes)}}} : {x.type} ->"
        return self.tensor(text, x.shape, x.element, scheme)

    def dequantize(self, q: Value, element: str = "f32") -> Value:
        return self.tensor(f"fpq.dequantize {spell_operands(q)} ->", q.shape, element)

    def assemble(self, parts: Sequence[Value], shape: Shape, scheme: str) -> Value:
        text = f"fpq.assemble {spell_operands(*parts)} ->"
        return self.tensor(text, shape, "f32", scheme)

    def disassemble(self, q: Value, like: Sequence[Value]) -> list[Value]:
        """Returns the parts of `q`, which have the types of `like`."""
        name, types = f"%v{len(self.lines)}", ", ".join(part.type for part in like)
        text = f"fpq.disassemble {spell_operands(q)} -> {types}"
        self.lines.append(f"{name}:{len(like)} = {text}")
        return [part._replace(name=f"{name}#{i}") for i, part in enumerate(like)]

    def attention(
        self, q: Value, k: Value, v: Value, clauses: str, label: str
    ) -> Value:
        """Adds an `fpq.attention`. A profile shows it under `label`."""
        names, _, types = spell_operands(q, k, v).partition(" : ")
        text = f"fpq.attention {names} {clauses} : {types} ->"
        result = self.tensor(text, (*q.shape[:-1], v.shape[-1]), q.element)
        self.lines[-1] += f" loc({spell_string(label)})"
        return result

    def gather(self, table: Value, rows: Value, element: str = "f32") -> Value:
        text = f"fpq.gather {table.name}[{rows.name}] : {table.type}, {rows.type} ->"
        return self.tensor(text, (*rows.shape, *table.shape[1:]), element)

    def matmul(self, x: Value, w: Value, group_sizes: Value | None = None) -> Value:
        """Adds `x @ w.T` in f32. With `group_sizes`, `w` has a matrix for each."""
        out = self.zeros((x.shape[0], w.shape[-2]))
        if group_sizes:
            text = f"fpq.grouped_matmul ins({spell_operands(x, w, group_sizes)})"
        else:
            text = f"fpq.matmul ins({spell_operands(x, w)})"
        return self.tensor(f"{text} outs({spell_operands(out)}) ->", out.shape)
