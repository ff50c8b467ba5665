"""Blocks of MLIR text, in which each op also has its meaning as a NumPy function.

An op raises `InvalidError` if its result would be undefined, or would depend on the
order of a sum, and the generator draws another. So results must match exactly.
"""

import itertools
import math
from dataclasses import dataclass

import ml_dtypes
import numpy as np

DTYPES = {
    "i1": np.bool_,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "index": np.int64,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
}
INTEGERS, FLOATS = ["i8", "i16", "i32", "i64"], ["f16", "bf16", "f32", "f64"]
ELEMENTS = ["i1", *INTEGERS, *FLOATS, "i32", "f32", "f32", "f32"]
# Below, at and well above a vector of the CPU, and a warp and a block of the GPU.
SHORT, LONG = (
    [1, 1, 2, 2, 3, 3, 4, 5, 7],
    [8, 9, 31, 32, 33, 64, 127, 128, 129, 256, 300],
)
LONGEST = [1030, 4099, 8300]
MAX_ELEMENTS = 20_000


class InvalidError(Exception):
    """The op that was drawn has no one right result on these values."""


def require(condition):
    if not np.all(condition):
        raise InvalidError


@dataclass(eq=False)
class Value:
    name: str
    type: str
    element: str
    # None for a scalar.
    shape: tuple | None
    # In a linalg body, a scalar has its value in every iteration.
    data: np.ndarray
    # How far a result of approximated math may be off. No op reads such a value.
    bound: np.ndarray | None = None
    is_used: bool = False

    def __str__(self):
        return self.name


def join(values):
    return ", ".join(map(str, values))


def join_types(values):
    return ", ".join(value.type for value in values)


def typed(values):
    return f"{join(values)} : {join_types(values)}"


def declare(values):
    return ", ".join(f"{value}: {value.type}" for value in values)


def spell(array, element):
    """Returns the literal of one element."""
    if element == "i1":
        return "true" if array else "false"
    if element in FLOATS:
        return f"0x{int(array.view(f'u{array.itemsize}')):X}"
    return str(int(array))


class Module:
    """What the functions of one program share: chance, names, and dynamic sizes."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.numbers = itertools.count()
        self.functions = []
        self.dynamic_share = self.pick([0, 0, 0.5, 1])
        self.dynamic_sizes = {}

    def pick(self, choices):
        require(len(choices) > 0)
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability):
        return self.rng.random() < probability

    def between(self, least, greatest):
        require(least <= greatest)
        return int(self.rng.integers(least, greatest + 1))

    def is_dynamic(self, size):
        """A size is dynamic in all types or in none, so a shape has one type."""
        return self.dynamic_sizes.setdefault(size, self.chance(self.dynamic_share))

    def spell_type(self, element, shape):
        if shape is None:
            return element
        sizes = "".join("?x" if self.is_dynamic(n) else f"{n}x" for n in shape)
        return f"tensor<{sizes}{element}>"

    def make_value(self, element, shape, data):
        name, shape = f"%v{next(self.numbers)}", shape and tuple(map(int, shape))
        return Value(name, self.spell_type(element, shape), element, shape, data)

    def draw_shape(self, rank):
        shape = [self.pick(SHORT) for _ in range(rank)]
        for _ in range(self.pick([0, 1, 1, 1, 2]) if rank else 0):
            dim = self.pick([rank - 1, self.between(0, rank - 1)])
            shape[dim] = self.pick(LONGEST if self.chance(0.06) else LONG)
        if rank and self.chance(0.01):
            shape[self.between(0, rank - 1)] = 0
        require(math.prod(shape) <= MAX_ELEMENTS)
        return tuple(shape)

    def draw_data(self, element, shape, choices=None):
        dtype, shape = DTYPES[element], shape or ()
        if choices is not None:
            data = self.rng.choice(choices, shape)
        elif element == "i1":
            data = self.rng.random(shape) < self.pick([0.02, 0.5, 0.98])
        elif self.chance(0.8):
            unit = self.pick([1, 1, 0.25]) if element in FLOATS else 1
            data = self.rng.integers(-4, 5, shape) * unit
        elif element in FLOATS:
            data = self.rng.standard_normal(shape) * 3
        else:
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
            data = self.rng.integers(low, high, shape, dtype, endpoint=True)
            edges = self.rng.choice(np.array([low, high, -1], dtype), shape)
            data = np.where(self.rng.random(shape) < 0.2, edges, data)
        return np.asarray(data).astype(dtype)


class Block:
    """A list of ops. One with no parent is a function, and owns the arguments."""

    def __init__(self, module, parent=None):
        self.module, self.parent = module, parent
        self.function = parent.function if parent else self
        self.depth = parent.depth + 1 if parent else 0
        self.arguments, self.values, self.lines, self.steps = [], [], [], []

    def __str__(self):
        return "\n".join(self.lines)

    def add_argument(self, element, shape, data):
        self.arguments.append(self.module.make_value(element, shape, data))
        return self.arguments[-1]

    def add_results(self, text, compute, operands, kinds):
        """Adds an op whose results have `kinds`, each an element and a shape."""
        for _, shape in kinds:
            require(math.prod(shape or ()) <= MAX_ELEMENTS)
        results = [self.module.make_value(*kind, None) for kind in kinds]

        def step():
            arrays = compute(*(operand.data for operand in operands))
            for result, array in zip(results, arrays, strict=True):
                result.data = np.asarray(array).astype(DTYPES[result.element])
                assert result.shape in (None, result.data.shape), text
                if result.element in FLOATS:
                    size = abs(result.data.astype(float))
                    require((size == 0) | ((size > 1e-30) & (size < 1e30)))

        step()
        for operand in operands:
            operand.is_used = True
        self.lines.append(f"{join(results)} = {text}")
        self.values += results
        self.steps.append(step)
        return results

    def add(self, text, compute, operands, element, shape):
        """Adds an op of one result, whose type stands for `$type` in `text`."""
        text = text.replace("$type", self.module.spell_type(element, shape))
        kinds = [(element, shape)]
        return self.add_results(text, lambda *x: [compute(*x)], operands, kinds)[0]

    def run(self, arrays):
        """Evaluates the block again, on other values of its first arguments."""
        for argument, array in zip(self.arguments, arrays, strict=False):
            argument.data = np.asarray(array)
        for step in self.steps:
            step()

    def attempt(self, draw):
        """Returns whether `draw(self)` gave valid ops. If not, it leaves no trace."""
        lists = self.function.arguments, self.module.functions
        lists += self.values, self.lines, self.steps
        lengths = [*map(len, lists)]
        unused = [value for value in self.list_values() if not value.is_used]
        try:
            with np.errstate(all="ignore"):
                draw(self)
        except InvalidError:
            for items, length in zip(lists, lengths, strict=True):
                del items[length:]
            for value in unused:
                value.is_used = False
            return False
        return True

    def list_values(self):
        """Returns the exact values that are in scope, the latest last."""
        outer = self.parent.list_values() if self.parent else []
        return outer + self.arguments + [x for x in self.values if x.bound is None]

    def list_tensors(self):
        return [value for value in self.list_values() if value.shape is not None]

    def pick_recent(self, values):
        return self.module.pick(values[-2:] if self.module.chance(0.7) else values)

    def add_input(self, element, shape, choices=None):
        """Returns a new argument of the function."""
        data = self.module.draw_data(element, shape, choices)
        return self.function.add_argument(element, shape, data)

    def add_constant(self, element, shape, choices=None):
        is_splat = shape is None or element == "i1" or self.module.chance(0.5)
        data = self.module.draw_data(element, None if is_splat else shape, choices)
        if shape is None:
            suffix = "" if element == "i1" else " : $type"
            text = f"arith.constant {spell(data, element)}{suffix}"
            return self.add(text, lambda: data, [], element, None)
        require(not any(map(self.module.is_dynamic, shape)) and math.prod(shape) > 0)
        literal = spell(data, element) if is_splat else f'"0x{data.tobytes().hex()}"'
        text = f"arith.constant dense<{literal}> : $type"
        return self.add(text, lambda: np.broadcast_to(data, shape), [], element, shape)

    def add_new(self, element, shape, choices=None):
        """Returns an argument or a constant."""
        if self.module.chance(0.3) and not any(
            map(self.module.is_dynamic, shape or ())
        ):
            return self.add_constant(element, shape, choices)
        return self.add_input(element, shape, choices)

    def supply(self, element, shape, choices=None):
        """Returns a value of that type. With `choices`, its elements are of those."""
        kind = element, shape
        known = [x for x in self.list_values() if (x.element, x.shape) == kind]
        if known and choices is None and self.module.chance(0.6):
            return self.module.pick(known)
        return self.add_new(element, shape, choices)

    def take(self, ranks=range(5), elements=ELEMENTS):
        """Returns a tensor to go on from: mostly a recent one, or else a new one."""
        known = [
            x
            for x in self.list_tensors()
            if len(x.shape) in ranks and x.element in elements
        ]
        if known and self.module.chance(0.93):
            return self.pick_recent(known)
        rank = self.module.pick([*ranks, *(r for r in ranks if r in (1, 2, 3))])
        return self.add_input(self.module.pick(elements), self.module.draw_shape(rank))

    def spell_size(self, size):
        """Returns a static size, or an argument that gives a dynamic one."""
        if not self.module.is_dynamic(size):
            return str(size)
        return str(self.add_input("index", None, [size]))

    def spell_dynamic_sizes(self, shape):
        return join(self.spell_size(n) for n in shape if self.module.is_dynamic(n))

    def add_index(self, greatest):
        """Returns an index up to `greatest`: a loop's counter, or a new one."""
        counters = [
            x
            for block in self.list_enclosing()
            for x in block.arguments
            if x.element == "index" and 0 <= x.data <= greatest
        ]
        if counters and self.module.chance(0.7):
            return self.module.pick(counters)
        return self.add_new("index", None, [self.module.between(0, greatest)])

    def list_enclosing(self):
        return [self, *self.parent.list_enclosing()] if self.parent else []

    def add_destination(self, element, shape):
        """Returns a tensor for an op to overwrite: an empty one, or a live one."""
        if self.module.chance(0.25):
            return self.supply(element, shape)
        text = f"tensor.empty({self.spell_dynamic_sizes(shape)}) : $type"
        empty = self.add(text, lambda: np.zeros(shape), [], element, shape)
        self.values.remove(empty)
        return empty

    def add_init(self, element, shape):
        """Returns a tensor for an op to accumulate into."""
        if self.module.chance(0.4):
            return self.supply(element, shape)
        value, empty = self.add_new(element, None), self.add_destination(element, shape)
        text = f"linalg.fill ins({typed([value])}) outs({typed([empty])}) -> $type"
        operands = [value, empty]
        return self.add(text, lambda x, _: np.full(shape, x), operands, element, shape)


def require_exact_sum(element, magnitude, *factors):
    """Requires that sums of products of `factors` round in no order.

    `magnitude` is the sum of the terms' magnitudes.
    """
    if element not in FLOATS:
        return
    scale = 1
    for factor in factors:
        factor = np.asarray(factor, float)
        units = [n for n in (1, 4, 16, 256) if np.all(factor * n % 1 == 0)]
        require(len(units) > 0)
        scale *= units[0]
    digits = ml_dtypes.finfo(DTYPES[element]).nmant + 1
    require(magnitude * scale <= 2.0**digits)
