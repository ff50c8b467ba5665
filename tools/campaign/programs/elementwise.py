"""Elementwise ops, which read the same on a tensor and on a scalar in a body."""

import math

import ml_dtypes
import numpy as np

from .ir import DTYPES, FLOATS, INTEGERS, require


def unsigned(x):
    return x.view(f"u{x.itemsize}")


def on_unsigned(function):
    return lambda *operands: function(*map(unsigned, operands))


def count_bits(x):
    return 8 * x.itemsize


def dividing(function, can_overflow=False):
    def divide(a, b):
        require(b != 0)
        require(not can_overflow or (a != np.iinfo(a.dtype).min) | (b != -1))
        return function(a, b)

    return divide


def round_quotient(rounds_up):
    """Returns a division that adds one to the floor where `rounds_up` says so."""
    return lambda a, b: a // b + ((a % b != 0) & rounds_up(a, b)).astype(a.dtype)


def count_leading_zeros(x):
    bits = np.arange(count_bits(x), dtype=unsigned(x).dtype)
    return ((unsigned(x)[..., None] >> bits) == 0).sum(-1)


ANY, DIVISORS, SMALL = None, [-7, -3, -2, -1, 1, 2, 3, 5, 8], [0, 1, 2, 3]
ceiling_quotient = round_quotient(lambda a, b: True)
truncated_quotient = round_quotient(lambda a, b: (a < 0) != (b < 0))

# Each op has its meaning, and what its second operand is drawn from.
BITWISE = {
    "arith.andi": (np.bitwise_and, ANY),
    "arith.ori": (np.bitwise_or, ANY),
    "arith.xori": (np.bitwise_xor, ANY),
}
INTEGER_BINARY = BITWISE | {
    "arith.addi": (np.add, ANY),
    "arith.subi": (np.subtract, ANY),
    "arith.muli": (np.multiply, ANY),
    "arith.maxsi": (np.maximum, ANY),
    "arith.minsi": (np.minimum, ANY),
    "arith.maxui": (on_unsigned(np.maximum), ANY),
    "arith.minui": (on_unsigned(np.minimum), ANY),
    "arith.shli": (np.left_shift, SMALL),
    "arith.shrsi": (np.right_shift, SMALL),
    "arith.shrui": (on_unsigned(np.right_shift), SMALL),
    "math.ipowi": (np.power, SMALL),
    "arith.divsi": (dividing(truncated_quotient, True), DIVISORS),
    "arith.floordivsi": (dividing(np.floor_divide, True), DIVISORS),
    "arith.ceildivsi": (dividing(ceiling_quotient, True), DIVISORS),
    "arith.remsi": (dividing(np.fmod), DIVISORS),
    "arith.divui": (dividing(on_unsigned(np.floor_divide)), DIVISORS),
    "arith.ceildivui": (dividing(on_unsigned(ceiling_quotient)), DIVISORS),
    "arith.remui": (dividing(on_unsigned(np.remainder)), DIVISORS),
}
FLOAT_BINARY = {
    "arith.addf": (np.add, ANY),
    "arith.subf": (np.subtract, ANY),
    "arith.mulf": (np.multiply, ANY),
    "arith.divf": (np.divide, DIVISORS),
    "arith.remf": (np.fmod, DIVISORS),
    "arith.maximumf": (np.maximum, ANY),
    "arith.minimumf": (np.minimum, ANY),
    "arith.maxnumf": (np.fmax, ANY),
    "arith.minnumf": (np.fmin, ANY),
}
INTEGER_UNARY = {
    "math.absi": np.abs,
    "math.ctpop": on_unsigned(np.bitwise_count),
    "math.ctlz": count_leading_zeros,
}
FLOAT_UNARY = {
    "arith.negf": np.negative,
    "math.absf": np.abs,
    "math.floor": np.floor,
    "math.ceil": np.ceil,
    "math.trunc": np.trunc,
    "math.roundeven": np.rint,
    "math.round": lambda x: np.trunc(x.astype(float) + np.copysign(0.5, x)),
    "math.sqrt": np.sqrt,
}
INTEGER_COMPARISONS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "slt": np.less,
    "sge": np.greater_equal,
    "ult": on_unsigned(np.less),
}
FLOAT_COMPARISONS = {"oeq": np.equal, "olt": np.less, "ugt": np.greater}
APPROXIMATED = {
    "math.exp": np.exp,
    "math.tanh": np.tanh,
    "math.erf": np.vectorize(math.erf, otypes=[float]),
    "math.log": np.log,
    "math.sin": np.sin,
    "math.cos": np.cos,
    "math.rsqrt": lambda x: 1 / np.sqrt(x),
}


def add_binary(block, x, names=None):
    table = {"i1": BITWISE} | dict.fromkeys(FLOATS, FLOAT_BINARY)
    table = table.get(x.element, INTEGER_BINARY)
    name = block.module.pick([n for n in table if not names or n in names])
    compute, choices = table[name]
    operands = [x, block.supply(x.element, x.shape, choices)]
    if choices is ANY and block.module.chance(0.3):
        operands.reverse()
    text = f"{name} {operands[0]}, {operands[1]} : $type"
    return block.add(text, compute, operands, x.element, x.shape)


def add_division(block, x):
    if x.element not in INTEGERS:
        x = add_cast(block, x, block.module.pick(INTEGERS))
    names = [name for name, (_, each) in INTEGER_BINARY.items() if each is DIVISORS]
    return add_binary(block, x, names)


def add_unary(block, x):
    require(x.element != "i1")
    table = FLOAT_UNARY if x.element in FLOATS else INTEGER_UNARY
    name = block.module.pick([*table])
    return block.add(f"{name} {x} : $type", table[name], [x], x.element, x.shape)


def add_power(block, x):
    """Takes a constant exponent, with which the op folds to a product or to ones."""
    require(x.element in FLOATS)
    n = block.add_constant("i64", x.shape, [block.module.pick([0, 1, 2])])
    text = f"math.fpowi {x}, {n} : $type, {n.type}"

    def compute(data, n):
        # NumPy's power of an f64 is not always the nearest.
        return np.choose(n, [np.ones_like(data), data, data * data])

    return block.add(text, compute, [x, n], x.element, x.shape)


def add_cast(block, x, element=None):
    element = element or block.module.pick([*INTEGERS, *FLOATS, "f32"])
    source, target = np.dtype(DTYPES[x.element]), np.dtype(DTYPES[element])
    is_signed = x.element != "i1" and block.module.chance(0.7)
    widens = source.itemsize < target.itemsize or x.element == "i1"

    def convert(data):
        if x.element in FLOATS and element in INTEGERS:
            require(abs(data.astype(float)) < 2.0 ** (8 * target.itemsize - 1))
            return data.astype(float)
        if x.element in INTEGERS and not is_signed:
            data = unsigned(data)
        if element in ("f16", "bf16"):
            # NumPy may round twice on the way to these.
            require(data.astype(np.float32) == data.astype(np.longdouble))
        return data

    if x.element == element:
        return x
    if x.element in FLOATS and element in FLOATS:
        require(source.itemsize != target.itemsize)
        name = "extf" if widens else "truncf"
    elif x.element in FLOATS:
        name = "fptosi"
    elif element in FLOATS:
        name = "sitofp" if is_signed else "uitofp"
    else:
        name = ("extsi" if is_signed else "extui") if widens else "trunci"
    text = f"arith.{name} {x} : {x.type} to $type"
    return block.add(text, convert, [x], element, x.shape)


def add_comparison(block, x):
    if x.element == "i1":
        return x
    is_float = x.element in FLOATS
    table = FLOAT_COMPARISONS if is_float else INTEGER_COMPARISONS
    name, y = block.module.pick([*table]), block.supply(x.element, x.shape)
    text = f"arith.cmp{'f' if is_float else 'i'} {name}, {x}, {y} : {x.type}"
    return block.add(text, table[name], [x, y], "i1", x.shape)


def add_select(block, x):
    is_given = block.module.chance(0.3)
    mask = block.supply("i1", x.shape) if is_given else add_comparison(block, x)
    y = block.supply(x.element, x.shape)
    text = f"arith.select {mask}, {x}, {y} : {mask.type}, $type"
    return block.add(text, np.where, [mask, x, y], x.element, x.shape)


def add_elementwise(block, x):
    kinds = [add_binary] * 5 + [add_cast] * 2 + [add_unary, add_division, add_select]
    return block.module.pick([*kinds, add_comparison, add_power])(block, x)


def draw_elementwise(block):
    add_elementwise(block, block.take())


def bound_approximation(result, exact, relative):
    """Allows `relative` of the exact value, and then the rounding to its type."""
    info = ml_dtypes.finfo(DTYPES[result.element])
    result.bound = (relative + 2 * float(info.eps)) * abs(exact)
    result.bound += float(info.smallest_subnormal)


def draw_approximated(block):
    require(not block.depth)
    x = block.take(elements=["f16", "bf16", "f32"])
    require(abs(x.data.astype(float)) <= 10)
    name = block.module.pick([*APPROXIMATED])
    exact = APPROXIMATED[name](x.data.astype(float))
    result = block.add(f"{name} {x} : $type", lambda _: exact, [x], x.element, x.shape)
    bound_approximation(result, exact, 2e-6)


def draw_softmax(block):
    require(not block.depth)
    x = block.take(ranks=range(1, 5), elements=["f32"])
    require(x.data.size > 0 and np.all(abs(x.data) <= 20))
    dim = block.module.between(0, len(x.shape) - 1)
    powers = np.exp(x.data.astype(float) - x.data.max(dim, keepdims=True))
    exact = powers / powers.sum(dim, keepdims=True)
    empty = block.add_destination("f32", x.shape)
    text = f"linalg.softmax dimension({dim}) ins({x} : $type) outs({empty} : $type)"
    result = block.add(f"{text} -> $type", lambda *_: exact, [x, empty], "f32", x.shape)
    bound_approximation(result, exact, 1e-5 + x.shape[dim] * 2.0**-24)
