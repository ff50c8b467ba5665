"""Random valid modules, and random inputs for them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import oracle
from harness import DTYPES, Module, awkward_values, element_type, shape_prefix
from oracle import E8M0, WHOLE

NARROW = [name for name in oracle.FLOATS if oracle.Float(name).bits <= 8]
BYTE_SCALES = [name for name in NARROW if name.startswith("f8")]
WIDE = ["f32", "bf16", "f16"]
# A larger constant's `fpq.dequantize` does not fold.
MAX_ELEMENTS = 16384


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def draw_scheme(rng):
    if rng.random() < 0.6:
        return pick(rng, *oracle.NAMED.values())
    bits = int(rng.integers(2, 9))
    scale = pick(rng, E8M0, E8M0, pick(rng, *BYTE_SCALES), *WIDE)
    element = pick(
        rng,
        *[oracle.Float(pick(rng, *NARROW))] * 3,
        oracle.Integer(bits),
        oracle.Unsigned(bits),
        oracle.Codebook(rng.standard_normal(rng.integers(2, 2**bits + 1))),
    )
    length = pick(rng, 8, 16, 32, 32, 64, 128, WHOLE, int(rng.integers(1, 50)))
    block = *pick(rng, *[()] * 4, [WHOLE], [int(rng.integers(2, 20))]), length
    if isinstance(element, oracle.Unsigned):
        if len(block) == 1 and length != WHOLE and rng.random() < 0.4:
            return oracle.Scheme(element, block, "f16", has_offsets=True)
        return oracle.Scheme(element, block, pick(rng, *WIDE))
    if rng.random() < 0.1:
        return oracle.Scheme(element)
    outers = ["global = f32", "divisor = f32", "global = f32 per_matrix"]
    nested = f"nested = {rng.integers(1, 9)}"
    if scale == "f32":
        outers.append(nested)
    return oracle.Scheme(element, block, scale, pick(rng, "", pick(rng, *outers)))


def draw_recipe(rng, scheme):
    rules = ["ceil", "rceil", "even"] if scheme.scale == E8M0 else []
    if scheme.scale and not isinstance(scheme.element, oracle.Unsigned):
        is_fp4 = scheme.element.spelling == "f4E2M1FN" and scheme.scale != E8M0
        rules += ["mse", "four_over_six"] if is_fp4 else ["mse"]
    attributes = []
    if rules and rng.random() < 0.3:
        attributes.append(f'scale_rule = "{pick(rng, *rules)}"')
    if rng.random() < 0.15:
        attributes.append(f'rounding = "stochastic", seed = {rng.integers(99)}')
    return ", ".join(attributes)


class Operand(NamedTuple):
    dtype: str = "f32"
    scheme: oracle.Scheme | None = None
    recipe: str = ""
    hadamard: int = 1

    @classmethod
    def draw(cls, rng, scheme, hadamard):
        recipe = draw_recipe(rng, scheme) if scheme else ""
        return cls(pick(rng, *WIDE), scheme, recipe, hadamard)

    def simplify(self):
        for field, plain in self._field_defaults.items():
            if getattr(self, field) != plain and field != "dtype":
                yield self._replace(**{field: plain})

    def write(self, module, value, shape):
        """Returns the operand and its type."""
        floats = f"tensor<{shape}{self.dtype}>"
        if self.hadamard > 1:
            value = module.op(f"fpq.hadamard {value} size {self.hadamard} : {floats}")
        if not self.scheme:
            return value, floats
        stored = f"!fpq.tensor<{shape}{self.dtype}, {self.scheme}>"
        types = f"{floats} -> {stored}"
        return module.op(f"fpq.quantize {value} {{{self.recipe}}} : {types}"), stored

    def decode(self, module, value, mlir_type, shape):
        result = f"tensor<{shape}f32>"
        if self.scheme:
            return module.op(f"fpq.dequantize {value} : {mlir_type} -> {result}")
        if self.dtype == "f32":
            return value
        return module.op(f"arith.extf {value} : {mlir_type} to {result}")


def expose(module, operands):
    """Has the module return the operands' parts, and then their values."""
    for operand, value, mlir_type, _ in operands:
        if operand.scheme:
            module.result(value, mlir_type)
    for operand, value, mlir_type, shape in operands:
        if operand.scheme:
            value = operand.decode(module, value, mlir_type, shape)
        module.result(value, f"tensor<{shape}f32>" if operand.scheme else mlir_type)


class Case(NamedTuple):
    a: np.ndarray
    w: np.ndarray
    c: np.ndarray


def draw_size(rng, limit, unit=1):
    """Small sizes are the likeliest, and those at or beside a multiple of 16."""
    size = int(limit ** rng.random())
    if rng.random() < 0.3:
        size = -(-size // 16) * 16 + pick(rng, -1, 0, 0, 1)
    return 0 if rng.random() < 0.02 else -(-size // unit) * unit


def draw_values(rng, shape, dtype):
    if rng.random() < 0.4:
        return awkward_values(rng, shape, DTYPES[dtype])
    x = rng.standard_normal(shape) * 2.0 ** rng.integers(-6, 6, (*shape[:-1], 1))
    return x.astype(DTYPES[dtype])


@dataclass(frozen=True)
class Program:
    """`c + a * transpose(w)`. Operands' indices are letters, with b for a batch."""

    lhs: Operand
    rhs: Operand
    result: str
    indices: tuple
    dynamic: str
    is_constant: bool
    #: If not empty, the product is in linalg, and its result has these indices.
    linalg: str

    @classmethod
    def draw(cls, rng):
        weights = draw_scheme(rng) if rng.random() < 0.95 else None
        int8 = oracle.NAMED["int8"]
        activations = pick(rng, None, None, int8, weights, draw_scheme(rng))
        hadamard = pick(rng, *[1] * 6, 2 ** int(rng.integers(1, 7)))
        batch = pick(rng, "", "", "b")
        rows, is_constant = f"{batch}mk", rng.random() < 0.5
        columns = pick(rng, "", batch) + "nk"
        is_linalg = rng.random() < 0.2
        dynamic = (
            index
            for index in "bmnk"
            if rng.random() < 0.8 and not (is_constant and index in columns)
        )
        return cls(
            Operand.draw(rng, activations, hadamard),
            Operand.draw(rng, weights, hadamard),
            "f32" if is_linalg else pick(rng, "f32", *WIDE),
            (rows, columns, f"{batch}mn"),
            "".join(dynamic),
            is_constant,
            "".join(rng.permutation([*f"{batch}mn"])) * is_linalg,
        )

    def measure(self, case):
        return {
            index: size
            for indices, x in zip(self.indices, case, strict=True)
            for index, size in zip(indices, x.shape, strict=True)
        }

    def draw_case(self, rng, first=None, work=None):
        """All cases share the `first` one's static sizes, and its constant.

        A product of more multiply-adds than `work` is rarer, in proportion.
        """
        known = self.measure(first) if first else {}
        while True:
            sizes = {"b": min(draw_size(rng, 4), 3), "m": draw_size(rng, 150)}
            sizes |= {"n": draw_size(rng, 150)}
            sizes |= {"k": draw_size(rng, 600, self.lhs.hadamard)}
            sizes |= {i: size for i, size in known.items() if i not in self.dynamic}
            shapes = [[sizes[index] for index in each] for each in self.indices]
            products = np.prod([max(size, 1) for size in sizes.values()])
            is_kept = not work or rng.random() * products <= work
            if is_kept and max(map(np.prod, shapes)) <= MAX_ELEMENTS:
                break
        dtypes = self.lhs.dtype, self.rhs.dtype, self.result
        case = Case(*map(draw_values, [rng] * 3, shapes, dtypes))
        return case._replace(w=first.w) if first and self.is_constant else case

    def list_inputs(self, case):
        """The operands come twice, so that returning one stops no fusion."""
        operands = [case.a] if self.is_constant else [case.a, case.w]
        return [*operands, *operands, case.c]

    def write(self, case):
        """The module returns what `expose` has it, and then the product."""
        module, sizes = Module(), self.measure(case)

        def spell(indices):
            return shape_prefix("?" if i in self.dynamic else sizes[i] for i in indices)

        def write_operands():
            for operand, x, indices in zip(
                (self.lhs, self.rhs), case, self.indices, strict=False
            ):
                shape = spell(indices)
                if x is case.w and self.is_constant:
                    value = module.constant(x)
                else:
                    value = module.parameter(f"tensor<{shape}{element_type(x)}>", [])
                yield operand, *operand.write(module, value, shape), shape

        expose(module, [*write_operands()])
        operands = [
            (operand.decode(module, value, mlir_type, shape), f"tensor<{shape}f32>")
            if self.linalg
            else (value, mlir_type)
            for operand, value, mlir_type, shape in write_operands()
        ]
        result = f"tensor<{spell(self.linalg or self.indices[2])}{self.result}>"
        values, types = map(", ".join, zip(*operands, strict=True))
        head = "fpq.matmul"
        if self.linalg:
            loops = ", ".join(self.indices[2] + "k")
            maps = (
                f"affine_map<({loops}) -> ({', '.join(indices)})>"
                for indices in (*self.indices[:2], self.linalg)
            )
            head = f"linalg.contract indexing_maps = [{', '.join(maps)}]"
        init = module.parameter(result, [])
        product = f"{head} ins({values} : {types}) outs({init} : {result}) -> {result}"
        module.result(module.op(product), result)
        return module

    def arrange(self, x, back=False):
        """Transposes a result to the order of the linalg op's, or back."""
        orders = self.indices[2], self.linalg or self.indices[2]
        return np.einsum("->".join(orders[:: -1 if back else 1]), x)
