"""Whole functions: their ops, loops, branches and calls, and updated arguments."""

from dataclasses import dataclass

import numpy as np

from . import elementwise, generic, movement, products, weights
from .ir import Block, Module, declare, join, join_types, require, typed


def draw_ops(block, count):
    kinds, shares = [*OPS], np.array([*OPS.values()])
    for _ in range(count):
        while not block.attempt(block.module.rng.choice(kinds, p=shares / sum(shares))):
            pass


def take_carried(block):
    require(block.depth < 2)
    first = block.take()
    others = [block.supply(first.element, first.shape), block.take()]
    return [first, *others[: block.module.between(0, 2)]]


def list_kinds(values):
    return [(value.element, value.shape) for value in values]


def draw_body(body, like):
    """Fills `body`, and returns values of the types of `like` for it to yield."""
    draw_ops(body, body.module.between(1, 2))
    yielded = []
    for kind in list_kinds(like):
        known = [x for x in body.list_tensors() if (x.element, x.shape) == kind]
        value = body.pick_recent(known) if known else body.add_input(*kind)
        if body.module.chance(0.4):
            value = elementwise.add_binary(body, value)
        yielded.append(value)
    return yielded


def draw_loop(block):
    """Draws an `scf.for` or an `scf.while`, which may swap what it carries."""
    inits, module = take_carried(block), block.module
    zero, one = (block.add_constant("index", None, [n]) for n in (0, 1))
    count = block.add_new("index", None, [module.pick([0, 1, 2, 3, 3, 4])])
    body = Block(module, block)
    counter = body.add_argument("index", None, np.array(0))
    carried = [body.add_argument(x.element, x.shape, x.data) for x in inits]
    yielded, types = draw_body(body, inits), join_types(inits)

    def compute(trips, *arrays):
        for trip in range(int(trips)):
            body.run([trip, *arrays])
            arrays = [value.data for value in yielded]
        return arrays

    if module.chance(0.6):
        pairs = join(f"{a} = {b}" for a, b in zip(carried, inits, strict=True))
        text = (
            f"scf.for {counter} = {zero} to {count} step {one} iter_args({pairs})"
            f" -> ({types}) {{\n{body}\nscf.yield {typed(yielded)}\n}}"
        )
        block.add_results(text, compute, [count, *inits], list_kinds(inits))
        return
    state = body.arguments
    pairs = join(f"{a} = {b}" for a, b in zip(state, [zero, *inits], strict=True))
    goes_on, following = (f"%v{next(module.numbers)}" for _ in range(2))
    text = (
        f"scf.while ({pairs}) : (index, {types}) -> (index, {types}) {{\n"
        f"{goes_on} = arith.cmpi slt, {counter}, {count} : index\n"
        f"scf.condition({goes_on}) {typed(state)}\n"
        f"}} do {{\n^bb0({declare(state)}):\n{body}\n"
        f"{following} = arith.addi {counter}, {one} : index\n"
        f"scf.yield {following}, {join(yielded)} : index, {types}\n}}"
    )
    block.add_results(
        text, lambda *x: [x[0], *compute(*x)], [count, *inits], list_kinds(state)
    )


def draw_branch(block):
    like = take_carried(block)
    if block.module.chance(0.5):
        condition = block.supply("i1", None)
    else:
        mask = elementwise.add_comparison(block, like[0])
        require(0 not in mask.shape)
        at = [block.add_constant("index", None, [0]) for _ in mask.shape]
        text = f"tensor.extract {mask}[{join(at)}] : {mask.type}"
        condition = block.add(text, lambda data: data.flat[0], [mask], "i1", None)
    bodies = [Block(block.module, block) for _ in range(2)]
    yields = [draw_body(body, like) for body in bodies]

    def compute(holds):
        taken = 0 if holds else 1
        bodies[taken].run([])
        return [value.data for value in yields[taken]]

    regions = (
        f"{{\n{body}\nscf.yield {typed(values)}\n}}"
        for body, values in zip(bodies, yields, strict=True)
    )
    text = f"scf.if {condition} -> ({join_types(like)}) {' else '.join(regions)}"
    block.add_results(text, compute, [condition], list_kinds(like))


def draw_parallel_loop(block):
    """Draws an `scf.forall` that replaces each row of a tensor."""
    require(block.depth < 2)
    x, body = block.take(ranks=range(1, 5)), Block(block.module, block)
    require(0 < x.shape[0] <= 9 and 0 not in x.shape)
    row = body.add_argument("index", None, np.array(0))
    shared, shape = f"%v{next(block.module.numbers)}", (1, *x.shape[1:])
    zeros, ones = [0] * (len(shape) - 1), [1] * len(shape)
    box = f"[{join([row, *zeros])}][{join(map(body.spell_size, shape))}]{ones}"
    source = block.module.pick([x, shared])
    text = f"tensor.extract_slice {source}{box} : {x.type} to $type"
    part = body.add(text, lambda data, i: data[i][None], [x, row], x.element, shape)
    (result,) = draw_body(body, [part])

    def compute(data):
        rows = []
        for index in range(len(data)):
            body.run([index])
            rows.append(result.data)
        return np.concatenate(rows)

    text = (
        f"scf.forall ({row}) in ({block.spell_size(x.shape[0])})"
        f" shared_outs({shared} = {x}) -> ($type) {{\n{body}\n"
        "scf.forall.in_parallel {\n"
        f"tensor.parallel_insert_slice {result} into {shared}{box}"
        f" : {result.type} into $type\n}}\n}}"
    )
    block.add(text, compute, [x], x.element, x.shape)


def write_function(name, body, results, updates=None, visibility=""):
    """`updates` has the argument that a result replaces, by the result's position."""
    marks = {n: f" {{fpq.updates = {index}}}" for n, index in (updates or {}).items()}
    types = join(x.type + marks.get(n, "") for n, x in enumerate(results))
    return (
        f"func.func {visibility} @{name}({declare(body.arguments)}) -> ({types}) {{\n"
        f"{body}\nreturn {typed(results)}\n}}"
    )


def draw_call(block):
    given, module, callee = take_carried(block), block.module, Block(block.module)
    callee.depth = block.depth + 1
    for x in given:
        callee.add_argument(x.element, x.shape, x.data)
    draw_ops(callee, module.between(1, 2))
    tensors = callee.list_tensors()
    results = [callee.pick_recent(tensors) for _ in range(module.between(1, 2))]
    operands = given + [
        block.function.add_argument(x.element, x.shape, x.data)
        for x in callee.arguments[len(given) :]
    ]
    name = f"f{next(module.numbers)}"
    module.functions.append(write_function(name, callee, results, None, "private"))

    def compute(*arrays):
        callee.run(arrays)
        return [value.data for value in results]

    # A second call shows a callee that writes to its arguments.
    for _ in range(module.between(1, 2)):
        text = (
            f"func.call @{name}({join(operands)})"
            f" : ({join_types(operands)}) -> ({join_types(results)})"
        )
        block.add_results(text, compute, operands, list_kinds(results))


# How often each kind of op is tried.
OPS = {
    elementwise.draw_elementwise: 18,
    elementwise.draw_approximated: 2,
    elementwise.draw_softmax: 1,
    generic.draw_generic: 14,
    generic.draw_reduction: 22,
    generic.draw_widened_reduction: 4,
    generic.draw_named_reduction: 4,
    movement.draw_extract_slice: 5,
    movement.draw_insert_slice: 2,
    movement.draw_update_slice: 3,
    movement.draw_elements: 2,
    movement.draw_pad: 3,
    movement.draw_concat: 2,
    movement.draw_collapse: 3,
    movement.draw_expand: 3,
    movement.draw_reshape: 1,
    movement.draw_strided_copy: 3,
    movement.draw_transpose: 3,
    movement.draw_broadcast: 3,
    products.draw_matmul: 2,
    products.draw_quantized_matmul: 0.6,
    products.draw_convolution: 5,
    weights.draw_computed_weight: 8,
    weights.draw_dequantized_weight: 2,
    weights.draw_selected_weight: 2,
    weights.draw_stacked_weight: 1,
    weights.draw_integer_product: 2,
    draw_loop: 4,
    draw_branch: 1.5,
    draw_parallel_loop: 1,
    draw_call: 2,
}


@dataclass
class Program:
    text: str
    arguments: list
    # What a call returns, and what its arguments then hold.
    results: list
    arguments_after: list
    # The results with those that replace an argument, as IREE returns them.
    all_results: list

    @classmethod
    def draw(cls, seed, ops):
        """With fewer `ops`, the same seed gives the start of the same program."""
        module = Module(seed)
        main = Block(module)
        draw_ops(main, ops)
        results = [x for x in main.values if not x.is_used] or main.list_values()[-1:]
        updates = draw_updates(main, results) if module.chance(0.3) else {}
        after = [*main.arguments]
        for position, index in updates.items():
            after[index] = results[position]
        text = write_function("main", main, results, updates)
        returned = [x for position, x in enumerate(results) if position not in updates]
        text = "\n".join([*module.functions, text])
        return cls(text, main.arguments, returned, after, results)


def draw_updates(main, results):
    """Adds results that replace arguments, and some that are their old values."""
    updates, tensors = {}, main.list_tensors()
    for index, state in enumerate(main.arguments):
        new = [x for x in tensors if x is not state and x.shape == state.shape]
        new = [x for x in new if x.element == state.element]
        if new and main.module.chance(0.6):
            updates[len(results)] = index
            results.append(main.pick_recent(new))
            if main.module.chance(0.3):
                results.append(state)
    return updates
