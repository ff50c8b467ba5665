"""Ops that only move elements: slices, pads, reshapes, transposes and the like."""

import math

import numpy as np

from .elementwise import add_binary
from .ir import LONG, SHORT, declare, join, require, typed


class Slice:
    """A box in a tensor of `limits`. Its offsets may be a loop's counter."""

    def __init__(self, block, limits, sizes, strides, shape):
        self.limits, self.sizes, self.strides = limits, sizes, strides
        # Without the dimension that a rank-reducing slice drops.
        self.shape = shape
        self.offsets = [
            block.add_index(limit - 1 - (size - 1) * stride)
            for limit, size, stride in zip(limits, sizes, strides, strict=True)
        ]
        steps = (
            block.add_input("index", None, [n]) if block.module.chance(0.1) else n
            for n in strides
        )
        parts = self.offsets, map(block.spell_size, sizes), steps
        self.text = "".join(f"[{join(part)}]" for part in parts)

    @classmethod
    def draw(cls, block, x):
        require(0 not in x.shape)
        module, sizes = block.module, []
        strides = [module.pick([1, 1, 1, 2, 3]) for _ in x.shape]
        for limit, stride in zip(x.shape, strides, strict=True):
            most = (limit - 1) // stride + 1
            sizes.append(module.pick([most, most, 1, module.between(1, most)]))
        shape = tuple(sizes)
        if sizes.count(1) == 1 and not module.is_dynamic(1) and module.chance(0.5):
            shape = tuple(size for size in sizes if size != 1)
        return cls(block, x.shape, sizes, strides, shape)

    def move(self, block):
        return Slice(block, self.limits, self.sizes, self.strides, self.shape)

    def locate(self):
        box = []
        for offset, size, stride, limit in zip(
            self.offsets, self.sizes, self.strides, self.limits, strict=True
        ):
            last = int(offset.data) + (size - 1) * stride
            require(last < limit)
            box.append(np.s_[int(offset.data) : last + 1 : stride])
        return tuple(box)


def add_extraction(block, x, box):
    text = f"tensor.extract_slice {x}{box.text} : {x.type} to $type"

    def compute(data):
        return data[box.locate()].reshape(box.shape)

    return block.add(text, compute, [x], x.element, box.shape)


def add_insertion(block, part, x, box):
    def compute(source, data):
        data = data.copy()
        data[box.locate()] = source.reshape(box.sizes)
        return data

    text = f"tensor.insert_slice {part} into {x}{box.text} : {part.type} into $type"
    return block.add(text, compute, [part, x], x.element, x.shape)


def draw_extract_slice(block):
    x = block.take(ranks=range(1, 5))
    add_extraction(block, x, Slice.draw(block, x))


def draw_insert_slice(block):
    x = block.take(ranks=range(1, 5))
    box = Slice.draw(block, x)
    add_insertion(block, block.supply(x.element, box.shape), x, box)


def draw_update_slice(block):
    """Takes a box out, and puts it back changed, or at a place that may overlap."""
    x = block.take(ranks=range(1, 5))
    box = Slice.draw(block, x)
    part = add_extraction(block, x, box)
    if block.module.chance(0.6):
        part = add_binary(block, part)
    add_insertion(block, part, x, box.move(block) if block.module.chance(0.5) else box)


def draw_elements(block):
    """Reads one element, and writes it to a tensor or fills one with it."""
    x = block.take()
    require(0 not in x.shape)

    def locate(indices):
        require([*map(np.less, indices, x.shape)])
        return tuple(map(int, indices))

    at = [block.add_index(size - 1) for size in x.shape]
    text = f"tensor.extract {x}[{join(at)}] : {x.type}"
    scalar = block.add(text, lambda a, *i: a[locate(i)], [x, *at], x.element, None)
    if block.module.chance(0.3):
        text = f"tensor.splat {scalar}[{block.spell_dynamic_sizes(x.shape)}] : $type"
        text = text.replace("[]", "")
        block.add(text, lambda a: np.full(x.shape, a), [scalar], x.element, x.shape)
        return

    def insert(value, data, *indices):
        data = data.copy()
        data[locate(indices)] = value
        return data

    at = [block.add_index(size - 1) for size in x.shape]
    text = f"tensor.insert {scalar} into {x}[{join(at)}] : $type"
    block.add(text, insert, [scalar, x, *at], x.element, x.shape)


def add_with_cast(block, text, compute, operands, shape, dynamic):
    """Adds an op whose result must have `dynamic` sizes, and casts that away."""
    element = operands[0].element
    sizes = ("?x" if d else f"{n}x" for n, d in zip(shape, dynamic, strict=True))
    own = f"tensor<{''.join(sizes)}{element}>"
    result = block.add(text.replace("$type", own), compute, operands, element, shape)
    if own != result.type:
        block.values.remove(result)
        text = f"tensor.cast {result} : {own} to $type"
        block.add(text, lambda data: data, [result], element, shape)


def draw_pad(block):
    module, x = block.module, block.take(ranks=range(1, 5))
    widths = [[module.pick([0, 0, 0, 1, 2, 5, -1]) for _ in "lh"] for _ in x.shape]
    is_given = module.chance(0.3)
    low, high = (
        join(block.add_input("index", None, [n]) if is_given else n for n in side)
        for side in zip(*widths, strict=True)
    )
    value = block.add_new(x.element, None)
    indices = join(f"%v{next(module.numbers)}: index" for _ in x.shape)
    text = (
        f"tensor.pad {x} low[{low}] high[{high}] {{\n^bb0({indices}):\n"
        f"tensor.yield {typed([value])}\n}} : {x.type} to $type"
    )
    shape = tuple(n + sum(pair) for n, pair in zip(x.shape, widths, strict=True))

    crops = [[max(-width, 0) for width in pair] for pair in widths]
    require(
        [sum(pair) < n for pair, n in zip(crops, x.shape, strict=True) if any(pair)]
    )

    def compute(data, padding):
        kept = [
            np.s_[low : n - high] for (low, high), n in zip(crops, x.shape, strict=True)
        ]
        return np.pad(data[tuple(kept)], np.maximum(widths, 0), constant_values=padding)

    dynamic = [is_given or module.is_dynamic(n) for n in x.shape]
    add_with_cast(block, text, compute, [x, value], shape, dynamic)


def draw_concat(block):
    module, x = block.module, block.take(ranks=range(1, 5))
    dim, shape = module.between(0, len(x.shape) - 1), [*x.shape]
    shape[dim] = module.pick([x.shape[dim], *SHORT])
    parts = [x, block.supply(x.element, tuple(shape))][:: module.pick([1, -1])]
    dynamic = [*map(module.is_dynamic, shape)]
    dynamic[dim] |= module.is_dynamic(x.shape[dim])
    shape[dim] += x.shape[dim]
    types = join(part.type for part in parts)
    text = f"tensor.concat dim({dim}) {join(parts)} : ({types}) -> $type"
    add_with_cast(
        block, text, lambda *x: np.concatenate(x, dim), parts, tuple(shape), dynamic
    )


def group_pair(rank, first):
    """Returns the groups that join dimensions `first` and the next, of `rank`."""
    return [[d, d + 1] if d == first else [d] for d in range(rank) if d != first + 1]


def draw_collapse(block):
    x = block.take(ranks=range(2, 5))
    groups = group_pair(len(x.shape), block.module.between(0, len(x.shape) - 2))
    shape = tuple(math.prod(x.shape[d] for d in group) for group in groups)
    dynamic = [any(block.module.is_dynamic(x.shape[d]) for d in g) for g in groups]
    text = f"tensor.collapse_shape {x} {groups} : {x.type} into $type"
    add_with_cast(block, text, lambda data: data.reshape(shape), [x], shape, dynamic)


def split_size(block, x):
    dim = block.module.between(0, len(x.shape) - 1)
    size = x.shape[dim]
    outer = block.module.pick([n for n in range(1, 130) if size % n == 0])
    return dim, (*x.shape[:dim], outer, size // outer, *x.shape[dim + 1 :])


def draw_expand(block):
    module, x = block.module, block.take(ranks=range(1, 4))
    dim, shape = split_size(block, x)
    dynamic = [*map(module.is_dynamic, shape)]
    if any(dynamic[dim : dim + 2]) != module.is_dynamic(x.shape[dim]):
        dynamic[dim : dim + 2] = [module.is_dynamic(x.shape[dim]), False]
    sizes = join(
        block.add_input("index", None, [size]) if is_dynamic else size
        for size, is_dynamic in zip(shape, dynamic, strict=True)
    )
    text = (
        f"tensor.expand_shape {x} {group_pair(len(shape), dim)}"
        f" output_shape [{sizes}] : {x.type} into $type"
    )
    add_with_cast(block, text, lambda data: data.reshape(shape), [x], shape, dynamic)


def draw_reshape(block):
    x = block.take(ranks=range(1, 4))
    shape = split_size(block, x)[1][::-1]
    sizes = [block.add_new("index", None, [size]) for size in shape]
    name, kind = f"%v{next(block.module.numbers)}", f"tensor<{len(shape)}xindex>"
    block.lines.append(f"{name} = tensor.from_elements {join(sizes)} : {kind}")
    text = f"tensor.reshape {x}({name}) : ({x.type}, {kind}) -> $type"
    block.add(text, lambda data: data.reshape(shape), [x], x.element, shape)


def draw_transpose(block):
    x = block.take(ranks=range(2, 5))
    order = block.module.rng.permutation(len(x.shape)).tolist()
    shape = tuple(x.shape[dim] for dim in order)
    empty = block.add_destination(x.element, shape)
    text = (
        f"linalg.transpose ins({typed([x])}) outs({typed([empty])})"
        f" permutation = {order}"
    )
    block.add(text, lambda a, _: a.transpose(order), [x, empty], x.element, shape)


def draw_broadcast(block):
    x = block.take(ranks=range(4))
    dim = block.module.between(0, len(x.shape))
    shape = (*x.shape[:dim], block.module.pick(SHORT + LONG), *x.shape[dim:])
    empty = block.add_destination(x.element, shape)
    text = (
        f"linalg.broadcast ins({typed([x])}) outs({typed([empty])})"
        f" dimensions = [{dim}]"
    )

    def compute(data, _):
        return np.broadcast_to(np.expand_dims(data, dim), shape)

    block.add(text, compute, [x, empty], x.element, shape)


def draw_strided_copy(block):
    """Copies by affine maps: from some elements of each row, or to some."""
    module, x = block.module, block.take(ranks=[2])
    rows, length = x.shape
    require(x.data.size > 0)
    j = np.arange(length)
    # The index in a row as MLIR spells it, and as NumPy computes it.
    spelled, index = module.pick(
        [
            ("j * 2 + 1", j * 2 + 1),
            ("j + 3", j + 3),
            ("j floordiv 2", j // 2),
            ("(j * 3) mod 4", j * 3 % 4),
        ]
    )
    other = block.supply(x.element, (rows, int(index.max()) + module.between(1, 2)))
    writes_part = len({*index}) == length and module.chance(0.7)
    source, target = (x, other) if writes_part else (other, x)
    maps = [f"affine_map<(i, j) -> (i, {each})>" for each in (spelled, "j")]
    maps = maps[::-1] if writes_part else maps
    new, old = (module.make_value(x.element, None, None) for _ in range(2))
    text = (
        f"linalg.generic {{indexing_maps = [{join(maps)}],"
        ' iterator_types = ["parallel", "parallel"]}'
        f" ins({typed([source])}) outs({typed([target])}) {{\n"
        f"^bb0({declare([new, old])}):\nlinalg.yield {typed([new])}\n}} -> $type"
    )

    def compute(data, init):
        if not writes_part:
            return data[:, index]
        result = init.copy()
        result[:, index] = data
        return result

    block.add(text, compute, [source, target], x.element, target.shape)
