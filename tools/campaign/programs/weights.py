"""Products by weights that are computed, selected or quantized, and near misses."""

import numpy as np

from . import elementwise, generic, movement
from .ir import Block, join, require, typed
from .products import WEIGHTS, add_product, contract

SIZES = [1, 2, 3, 8, 33]


class ConstantBlock(Block):
    """Has constants where another block has arguments."""

    def add_input(self, element, shape, choices=None):
        return self.add_constant(element, shape, choices)


CONSTANT_OPS = [
    *[elementwise.draw_elementwise] * 3,
    generic.draw_generic,
    generic.draw_reduction,
    movement.draw_concat,
    movement.draw_extract_slice,
    movement.draw_insert_slice,
    movement.draw_pad,
    movement.draw_reshape,
    movement.draw_transpose,
]


def add_map(block, maps, inputs, body, compute, element, shape):
    """Adds a `linalg.generic` over the loops n, g and k. Its inputs are %a0, %a1..."""
    loops = join("ngk"[: len(shape)])
    maps = join(f"affine_map<({loops}) -> ({each})>" for each in [*maps, loops])
    types = enumerate([*(x.element for x in inputs), element])
    empty, kinds = (
        block.add_destination(element, shape),
        join(['"parallel"'] * len(shape)),
    )
    text = (
        f"linalg.generic {{indexing_maps = [{maps}],"
        f" iterator_types = [{kinds}]}}"
        f" ins({typed(inputs)}) outs({typed([empty])}) {{\n"
        f"^bb0({join(f'%a{i}: {name}' for i, name in types)}):\n"
        f"{body}\nlinalg.yield %r : {element}\n}} -> $type"
    )
    return block.add(text, compute, inputs, element, shape)


def multiply(block, w):
    """Adds a product by the matrix `w`."""
    rows = block.module.pick([1, 2, 5, 9])
    x = block.supply(w.element, (rows, w.shape[0]), WEIGHTS)

    def compute(*arrays):
        return contract(w.element, "mk,kn->mn", *arrays)

    add_product(block, "linalg.matmul", x, w, (rows, w.shape[1]), compute)


def draw_computed_weight(block):
    module, constants = block.module, ConstantBlock(block.module)
    constants.add_input("f32", (module.pick(SIZES), module.pick(SIZES)))
    for _ in range(module.between(1, 4)):
        constants.attempt(module.pick(CONSTANT_OPS))
    require(not constants.arguments)
    w = constants.list_values()[-1]
    require(len(w.shape or ()) == 2 and w.element in ("f32", "bf16", "i8", "i32"))
    block.lines += constants.lines
    multiply(block, w)


def draw_dequantized_weight(block):
    module = block.module
    shape = module.pick(SIZES), module.pick([1, 2, 3]), module.pick([2, 16, 32, 48])
    low, high = module.pick([(-8, 8), (0, 16), (-128, 128), (-64, 65)])
    codes = block.add_constant("i8", shape, range(low, high))
    own = module.pick(["n, g", "n, g", "n", "", "g, k"])
    sizes = tuple(n for n, loop in zip(shape, "ngk", strict=True) if loop in own)
    scales = block.add_constant("f32", sizes, [0.25, 1, 2, -1])
    # No scheme holds a fraction as its zero point, nor one that is added last.
    points = module.pick([[0], [8], [1, 7, 9], [-3, 100], [0.25, 1], [300]])
    zeros = block.add_constant("f32", sizes, points)
    is_unsigned, is_added = module.chance(0.4), module.chance(0.15)
    body = f"%f = arith.{'u' if is_unsigned else 's'}itofp %a0 : i8 to f32\n" + (
        "%p = arith.mulf %f, %a1 : f32\n%r = arith.addf %p, %a2 : f32"
        if is_added
        else "%d = arith.subf %f, %a2 : f32\n%r = arith.mulf %a1, %d : f32"
    )

    def decode(q, *factors):
        at = tuple(np.s_[:] if loop in own else None for loop in "ngk")
        scale, zero = (np.asarray(each)[at] for each in factors)
        q = q.astype(np.uint8) if is_unsigned else q
        return q * scale + zero if is_added else (q - zero) * scale

    maps, inputs = ["n, g, k", own, own], [codes, scales, zeros]
    w = add_map(block, maps, inputs, body, decode, "f32", shape)
    x = block.supply("f32", (module.pick([1, 5]), *shape[1:]), WEIGHTS)
    maps = join(
        f"affine_map<(m, n, g, k) -> ({each})>"
        for each in ("m, g, k", "n, g, k", "m, n")
    )

    def compute(*arrays):
        return contract("f32", "mgk,ngk->mn", *arrays)

    result, name = (x.shape[0], shape[0]), "linalg.contract"
    add_product(block, name, x, w, result, compute, f"indexing_maps = [{maps}]")


def draw_selected_weight(block):
    module = block.module
    experts, k, n = (module.pick(SIZES) for _ in range(3))
    tokens, rows = module.pick([1, 2, 7, 70]), module.pick([1, 1, 2])
    stack = block.add_constant("f32", (experts, k, n), WEIGHTS)
    ids = block.add_new("i32", (tokens,), range(experts))
    # In the near misses, the columns are reversed or choose their own experts.
    kind = module.pick(["experts", "experts", "reversed", "mixed"])
    body = (
        "%i = arith.index_cast %a0 : i32 to index\n"
        "%k = linalg.index 1 : index\n%n = linalg.index 2 : index\n"
        f"%count = arith.constant {experts} : index\n"
        f"%last = arith.constant {n - 1} : index\n"
        "%back = arith.subi %last, %n : index\n%sum = arith.addi %i, %n : index\n"
        "%other = arith.remui %sum, %count : index\n"
        f"%r = tensor.extract {stack}[{'%other' if kind == 'mixed' else '%i'}, %k,"
        f" {'%back' if kind == 'reversed' else '%n'}] : {stack.type}"
    )

    def gather(chosen):
        columns = np.arange(n)
        chosen = chosen[:, None, None] + columns * (kind == "mixed")
        columns = columns[::-1] if kind == "reversed" else columns
        return stack.data[chosen % experts, np.arange(k)[:, None], columns]

    w = add_map(block, ["n"], [ids], body, gather, "f32", (tokens, k, n))
    x = block.supply("f32", (tokens, rows, k), WEIGHTS)

    def compute(*arrays):
        return contract("f32", "tmk,tkn->tmn", *arrays)

    add_product(block, "linalg.batch_matmul", x, w, (tokens, rows, n), compute)


def draw_stacked_weight(block):
    layers, k, n = (block.module.pick(SIZES) for _ in range(3))
    stack = block.add_constant("f32", (layers, k, n), WEIGHTS)
    layer = block.add_index(layers - 1)
    text = (
        f"tensor.extract_slice {stack}[{layer}, 0, 0] [1, {k}, {n}] [1, 1, 1]"
        f" : {stack.type} to $type"
    )

    def select(weights, index):
        # A loop's counter may outgrow the stack.
        require(index < layers)
        return weights[index]

    multiply(block, block.add(text, select, [stack, layer], "f32", (k, n)))


def draw_integer_product(block):
    module = block.module
    m, n, k = module.pick(SIZES), module.pick(SIZES), module.pick([*SIZES, 300, 2100])
    codes = module.pick([range(-128, 128), range(-64, 65), [-128], [127, -128]])
    x = block.supply("i8", (m, k), module.pick([range(-128, 128), [-128], [127]]))
    add = block.add_constant if module.chance(0.7) else block.add_input
    w, init = add("i8", (k, n), codes), block.add_init("i32", (m, n))
    zeros = [
        block.add_new("i32", None, [module.pick([0, 0, 3, -128, 127, 100_000])])
        for _ in range(module.pick([0, 2, 2]))
    ]
    name = "linalg.quantized_matmul" if zeros else "linalg.matmul"

    def compute(x, w, init, a=0, b=0):
        return init + (x.astype(np.int64) - a) @ (w.astype(np.int64) - b)

    text = f"{name} ins({typed([x, w, *zeros])}) outs({typed([init])}) -> $type"
    block.add(text, compute, [x, w, init, *zeros], "i32", (m, n))
