"""`linalg.generic` with a random body: maps, reductions, indices and lookups."""

import math

import numpy as np

from .elementwise import (
    FLOAT_BINARY,
    INTEGER_BINARY,
    add_binary,
    add_cast,
    add_elementwise,
)
from .ir import (
    FLOATS,
    INTEGERS,
    LONG,
    MAX_ELEMENTS,
    SHORT,
    Block,
    declare,
    join,
    join_types,
    require,
    require_exact_sum,
    typed,
)

BITWISE, EXTREMES = ["andi", "ori", "xori"], ["maxsi", "minsi", "maxui", "minui"]
COMBINERS = {
    "i1": BITWISE,
    **{each: ["addi"] * 6 + ["muli"] + BITWISE + EXTREMES for each in INTEGERS},
    **{each: ["addf"] * 4 + ["maximumf", "minimumf", "maxnumf"] for each in FLOATS},
}


def reduce(combiner, element, terms, init):
    """Combines `init` with `terms`, whose first axis is the one to reduce."""
    terms = np.concatenate([init[None], terms])
    if combiner == "addf":
        require_exact_sum(element, abs(terms.astype(float)).sum(0), terms)
        return terms.astype(float).sum(0)
    combine, _ = (INTEGER_BINARY | FLOAT_BINARY)[f"arith.{combiner}"]
    while len(terms) > 1:
        half = len(terms) // 2
        pairs = combine(terms[:half], terms[half : 2 * half]).astype(terms.dtype)
        terms = np.concatenate([pairs, terms[2 * half :]])
    return terms[0]


class Body(Block):
    """Each scalar's data has an axis for each loop, of its size or of 1."""

    def __init__(self, parent, sizes):
        super().__init__(parent.module, parent)
        self.sizes = sizes
        # The tensors, each with the loops that index it.
        self.inputs, self.outputs = [], []
        self.accumulators, self.yielded, self.captured = [], [], []

    def list_values(self):
        return self.arguments + [x for x in self.values if x.element != "index"]

    def draw_loops(self):
        loops = self.module.rng.permutation(len(self.sizes)).tolist()
        loops = loops[: self.module.between(0, len(loops))]
        return loops if self.module.chance(0.3) else sorted(loops)

    def get_shape(self, loops):
        return tuple(self.sizes[loop] for loop in loops)

    def spread(self, data, loops):
        """Gives an operand an axis for each loop."""
        shape = [n if loop in loops else 1 for loop, n in enumerate(self.sizes)]
        return data.transpose(np.argsort(loops)).reshape(shape)

    def arrange(self, value, kept):
        """Returns `value` with one axis for the reduced loops, and then `kept`."""
        reduced = [loop for loop in range(len(self.sizes)) if loop not in kept]
        data = np.broadcast_to(value.data, self.sizes).transpose(reduced + kept)
        return data.reshape(math.prod(self.get_shape(reduced)), *self.get_shape(kept))

    def read(self, tensor, loops):
        self.inputs.append((tensor, loops))
        return self.add_argument(tensor.element, None, self.spread(tensor.data, loops))

    def add_loop_index(self, loop):
        data = self.spread(np.arange(self.sizes[loop]), [loop])
        return self.add(f"linalg.index {loop} : index", lambda: data, [], "index", None)

    def add_index_cast(self, x, element):
        text = f"arith.index_cast {x} : {x.type} to $type"
        return self.add(text, lambda data: data, [x], element, None)

    def draw_index(self, size):
        """Returns an index below `size`: a loop's, shifted or not, or from a tensor."""
        loops = [loop for loop, n in enumerate(self.sizes) if n <= size]
        if not loops or self.module.chance(0.5):
            given = self.supply("i32", None, [*range(min(size, 200))])
            return self.add_index_cast(given, "index")
        loop = self.module.pick(loops)
        index = self.add_loop_index(loop)
        if self.module.chance(0.5):
            return index
        offset = self.module.between(0, size - self.sizes[loop])
        start = self.add_new("index", None, [offset])
        text = f"arith.addi {index}, {start} : index"
        return self.add(text, np.add, [index, start], "index", None)

    def draw_lookup(self, element):
        table = self.parent.take(ranks=range(3), elements=[element])
        require(0 not in table.shape)
        indices = [self.draw_index(size) for size in table.shape]
        self.captured.append(table)
        text = f"tensor.extract {table}[{join(indices)}] : {table.type}"
        return self.add(text, lambda x, *at: x[at], [table, *indices], element, None)

    def supply(self, element, shape, choices=None):
        source = self.module.pick(["tensor"] * 4 + ["scalar", "own", "index", "lookup"])
        known = [x for x in self.list_values() if x.element == element]
        if choices is None and source == "own" and known:
            return self.module.pick(known)
        if choices is None and source == "lookup":
            return self.draw_lookup(element)
        if choices is None and source == "index" and self.sizes and element != "i1":
            index = self.add_loop_index(self.module.between(0, len(self.sizes) - 1))
            integer = element if element in INTEGERS else "i32"
            return add_cast(self, self.add_index_cast(index, integer), element)
        if source == "scalar":
            return self.add_new(element, None, choices)
        loops = self.draw_loops()
        return self.read(
            self.parent.supply(element, self.get_shape(loops), choices), loops
        )

    def write(self, init, loops):
        """Returns the element of `init` that the body may update."""
        self.outputs.append((init, loops))
        self.accumulators.append(self.module.make_value(init.element, None, None))
        return self.accumulators[-1]

    def add_unevaluated(self, text):
        """Adds an op on an accumulator. Its output's function gives its meaning."""
        name = f"%v{next(self.module.numbers)}"
        self.lines.append(f"{name} = {text}")
        return name

    def finish(self, kept, meanings):
        """Adds the op. Each of `meanings` computes one or more of its results."""
        count, operands = len(self.sizes), self.inputs + self.outputs
        dims = join(f"d{loop}" for loop in range(count))
        maps = join(
            f"affine_map<({dims}) -> ({join(f'd{loop}' for loop in loops)})>"
            for _, loops in operands
        )
        kinds = join('"parallel"' if n in kept else '"reduction"' for n in range(count))
        ins, outs = ([x for x, _ in part] for part in (self.inputs, self.outputs))
        text = (
            f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}"
            f" ins({typed(ins)}) outs({typed(outs)}) {{\n"
            f"^bb0({declare(self.arguments + self.accumulators)}):\n{self}\n"
            f"linalg.yield {join(self.yielded)} : {join_types(self.accumulators)}\n"
            f"}} -> ({join_types(outs)})"
        )

        def compute(*_):
            self.run([self.spread(x.data, loops) for x, loops in self.inputs])
            return [result for meaning in meanings for result in meaning()]

        results = [(x.element, x.shape) for x in outs]
        return self.parent.add_results(
            text, compute, ins + outs + self.captured, results
        )


def write_map(body, term, _):
    loops = [*range(len(body.sizes))]
    if body.module.chance(0.2):
        loops = body.module.rng.permutation(loops).astype(int).tolist()
    body.write(body.parent.add_destination(term.element, body.get_shape(loops)), loops)
    body.yielded.append(term)
    return lambda: [body.arrange(term, loops)[0]]


def write_reduction(body, term, kept):
    init = body.parent.add_init(term.element, body.get_shape(kept))
    combiner = body.module.pick(COMBINERS[term.element])
    operands = [body.write(init, kept), term][:: body.module.pick([1, -1])]
    text = f"arith.{combiner} {join(operands)} : {term.type}"
    body.yielded.append(body.add_unevaluated(text))
    return lambda: [reduce(combiner, term.element, body.arrange(term, kept), init.data)]


def write_recurrence(body, term, kept):
    """Subtracts the sum so far from each term, which only one order gets right."""
    require(term.element in INTEGERS)
    init = body.parent.add_init(term.element, body.get_shape(kept))
    text = f"arith.subi {term}, {body.write(init, kept)} : {term.type}"
    body.yielded.append(body.add_unevaluated(text))

    def compute():
        terms = np.concatenate([init.data[None], body.arrange(term, kept)])[::-1]
        return [terms[::2].sum(0) - terms[1::2].sum(0)]

    return compute


def write_argmax(body, term, kept):
    """Finds the first of the greatest terms, as frontends spell it."""
    require(term.element in FLOATS)
    reduced = [loop for loop in range(len(body.sizes)) if loop not in kept]
    place = body.add_index_cast(body.add_loop_index(body.module.pick(reduced)), "i64")
    inits = [
        body.parent.add_init(x.element, body.get_shape(kept)) for x in (term, place)
    ]
    best, best_place = (body.write(init, kept) for init in inits)
    wins = body.add_unevaluated(f"arith.cmpf ogt, {term}, {best} : {term.type}")
    body.yielded += [
        body.add_unevaluated(f"arith.maximumf {term}, {best} : {term.type}"),
        body.add_unevaluated(f"arith.select {wins}, {place}, {best_place} : i64"),
    ]

    def compute():
        terms, places = (
            np.concatenate([init.data[None], body.arrange(x, kept)])
            for init, x in zip(inits, (term, place), strict=True)
        )
        first = terms.astype(float).argmax(0)[None]
        return [np.take_along_axis(x, first, 0)[0] for x in (terms, places)]

    return compute


def draw_generic(block, reduces=False):
    module, x = block.module, block.take(ranks=range(reduces, 5))
    sizes, loops = [*x.shape], [*range(len(x.shape))]
    if module.chance(0.2):
        loops = module.rng.permutation(loops).astype(int).tolist()
        sizes = [x.shape[loops.index(loop)] for loop in range(len(loops))]
    is_broadcast = len(sizes) < 4 and module.chance(0.25)
    if is_broadcast:
        sizes.append(module.pick(SHORT + LONG))
    require(math.prod(sizes) <= MAX_ELEMENTS)

    body = Body(block, sizes)
    term = body.read(x, loops)
    if is_broadcast:
        body.read(block.supply("f32", (sizes[-1],)), [len(sizes) - 1])
    if module.chance(0.3):
        term = body.supply(module.pick([*COMBINERS]), None)
    for _ in range(module.between(0, 3)):
        term = add_elementwise(body, term)

    kept, writers = [*range(len(sizes))], [write_map]
    if reduces:
        kept = [loop for loop in kept[:-1] if module.chance(0.6)]
        kept = body.draw_loops()[: len(sizes) - 1] if module.chance(0.4) else kept
        writers = [write_reduction] * 8 + [write_recurrence, write_argmax]
    meanings = [module.pick(writers)(body, term, kept)]
    if module.chance(0.2):
        other = module.pick(body.list_values())
        meanings.append(module.pick([writers[0], write_map])(body, other, kept))
    body.finish(kept, meanings)


def draw_reduction(block):
    draw_generic(block, reduces=True)


def draw_widened_reduction(block):
    """Reduces rows of narrow integers in a wider type, as a dot product does.

    Chips have instructions for just these, which LLVM selects by pattern.
    """
    module, x = block.module, block.take(ranks=range(1, 4), elements=["i8", "i16"])
    body, loops = Body(block, [*x.shape]), [*range(len(x.shape))]
    wide = module.pick(["i16", "i32", "i32", "i32", "i64"])
    term = add_cast(body, body.read(x, loops), wide)
    if module.chance(0.8):
        other = body.read(block.add_new(x.element, x.shape), loops)
        operands = [term, add_cast(body, other, wide)]
        name = module.pick(["arith.muli", "arith.muli", "arith.subi", "arith.addi"])
        compute, _ = INTEGER_BINARY[name]
        text = f"{name} {join(operands)} : $type"
        term = body.add(text, compute, operands, wide, None)
    if module.chance(0.3):
        term = body.add(f"math.absi {term} : $type", np.abs, [term], wide, None)
    if module.chance(0.2):
        term = add_binary(body, term)
    body.finish(loops[:-1], [write_reduction(body, term, loops[:-1])])


def draw_named_reduction(block):
    x = block.take(ranks=range(1, 5))
    dims = [d for d in range(len(x.shape)) if block.module.chance(0.4)]
    dims = dims or [len(x.shape) - 1]
    shape = tuple(n for d, n in enumerate(x.shape) if d not in dims)
    init = block.add_init(x.element, shape)
    combiner = block.module.pick(COMBINERS[x.element])

    def compute(data, first):
        count = math.prod(x.shape[d] for d in dims)
        terms = np.moveaxis(data, dims, range(len(dims))).reshape(count, *shape)
        return reduce(combiner, x.element, terms, first)

    text = (
        f"linalg.reduce {{arith.{combiner}}} ins({typed([x])}) outs({typed([init])})"
        f" dimensions = {dims}"
    )
    block.add(text, compute, [x, init], x.element, shape)
