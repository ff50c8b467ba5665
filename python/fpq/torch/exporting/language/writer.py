"""Writes a traced step as MLIR: fpq's ops here, and the others by way of torch-mlir."""

import collections
import operator
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, fx

from ...._arrays import to_numpy
from ...._builder import ADD, Size, Value, spell_type
from ...._errors import Error
from ....checkpoint import Entry
from ....export.function import Function
from ....export.state import Layout
from .cache import Slot
from .products import Finder, Lookup, Product, get_shape
from .segments import Segments
from .step import Step

ATTEND, EXTEND = (
    torch.ops.fpq_export.attend.default,
    torch.ops.fpq_export.extend.default,
)
ELEMENTS = {
    torch.bool: "i1",
    torch.int8: "i8",
    torch.uint8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
}


def is_tensor(node: fx.Node) -> bool:
    return isinstance(node.meta.get("val"), Tensor)


def find_layout(step: Step) -> tuple[Layout, dict[fx.Node, int]]:
    """Returns the state's layout, and the place in it of each node that reads it."""
    extensions = step.module.graph.find_nodes(op="call_function", target=EXTEND)
    kinds = {node: str(node.args[1]) for node in extensions}
    kinds |= {n: x.kind for n, x in step.sources.items() if isinstance(x, Slot)}
    layout = [(kind, get_shape(node)) for node, kind in kinds.items()]
    return layout, {node: place for place, node in enumerate(kinds)}


class StepWriter:
    """Writes each op when it is first needed, which makes the longest segments."""

    def __init__(
        self,
        step: Step,
        function: Function,
        segments: Segments,
        tokens: Value,
        position: Value,
    ) -> None:
        self.step, self.function, self.segments = step, function, segments
        self.values = {step.tokens: tokens, step.position: position}
        _, self.places = find_layout(step)
        nodes, finder = list(step.module.graph.nodes), Finder(step.sources)
        self.order = {node: index for index, node in enumerate(nodes)}
        self.matches = {node: found for node in nodes if (found := finder.match(node))}
        self.results: list[Any] = step.module.graph.output_node().args[0]  # type: ignore[assignment]
        #: The readers of each node that the results depend on.
        self.users: dict[fx.Node, list[fx.Node]] = collections.defaultdict(list)
        for node in reversed(nodes):
            if node.op == "output" or node in self.users or node.target == EXTEND:
                for operand in self.list_operands(node):
                    self.users[operand].append(node)

    def list_operands(self, node: fx.Node) -> list[fx.Node]:
        if node in self.matches:
            return [x for x in self.matches[node] if isinstance(x, fx.Node)]
        return node.all_input_nodes

    def is_own(self, node: fx.Node) -> bool:
        """Returns whether it is written here, and not by torch-mlir."""
        is_input = node.op != "call_function"
        return is_input or node in self.matches or node.target in (ATTEND, EXTEND)

    def declare(self, node: fx.Node, name: str) -> Value:
        """Returns the value `name`, with the type of `node`."""
        element, sizes = ELEMENTS[node.meta["val"].dtype], list[Size]()
        kind = spell_type(
            [x if isinstance(x, int) else "?" for x in get_shape(node)], element
        )
        for dim, size in enumerate(get_shape(node)):
            if size == get_shape(self.step.tokens)[0]:
                size = self.values[self.step.tokens].shape[0]
            elif not isinstance(size, int):
                size = self.function.get_size(name, kind, dim)
            sizes.append(size)
        return Value(name, kind, tuple(sizes), element)

    def write_segment(self, wanted: Iterable[fx.Node]) -> None:
        """Writes the ops of PyTorch's own that `wanted` still need."""
        inside: set[fx.Node] = set()
        pending = list(wanted)
        while pending:
            node = pending.pop()
            if node in inside or node in self.values or self.is_own(node):
                continue
            inside.add(node)
            pending += node.all_input_nodes
            # Only tensors leave a segment, so a tuple is taken apart in it.
            pending += (x for x in self.users[node] if x.target is operator.getitem)
        if not inside:
            return
        nodes = sorted(inside, key=self.order.__getitem__)
        read = (x for node in nodes for x in node.all_input_nodes if x not in inside)
        inputs = list(dict.fromkeys(read))
        outputs = [
            n for n in nodes if is_tensor(n) and not inside.issuperset(self.users[n])
        ]
        arguments = [self.get(node).name for node in inputs]
        body = self.segments.get(inputs, nodes, outputs).instantiate(
            f"s{len(self.function.lines)}", arguments
        )
        self.function.lines.append(body.ops)
        for node, name in zip(outputs, body.results, strict=True):
            self.values[node] = self.declare(node, name)

    def get(self, node: fx.Node) -> Value:
        if node.target == EXTEND:
            return self.function.state.read_floats(self.places[node])
        if node not in self.values:
            self.values[node] = self.write_input(node)
        return self.values[node]

    def write_input(self, node: fx.Node) -> Value:
        function, source = self.function, self.step.sources[node]
        if isinstance(source, Entry):
            return function.floats(source)
        if isinstance(source, Slot):
            return function.state.read_recurrent(self.places[node])
        if isinstance(source, Tensor):
            return function.constant(to_numpy(source), ELEMENTS[source.dtype])
        raise Error(f"{function.checkpoint.path}: tensor '{source}' is missing")

    def write_product(self, node: fx.Node, product: Product) -> Value:
        function, rows = self.function, self.get(product.rows)
        experts = self.get(product.experts) if product.experts else None
        matrix = function.collapse(rows, 1 if experts else len(rows.shape) - 1)
        y = function.concatenate(
            [function.linear(matrix, piece, experts) for piece in product.pieces]
        )
        if product.bias:
            y = function.generic("tn,n->tn", [y, self.get(product.bias)], ADD)
        if experts:
            return function.expand(y, 1, get_shape(node)[1:])
        return function.expand(y, 0, rows.shape[:-1])

    def write_attention(self, node: fx.Node) -> Value:
        function, state = self.function, self.function.state
        query, key, value, mask, sinks, *clauses = list[Any](node.args)
        if get_shape(key)[2] != function.options.context:
            raise NotImplementedError("it attends to keys that are not in its cache")
        q = self.get(query)
        if key.target == EXTEND:
            q = state.rotate(self.places[key], q)
        k, v = (
            state.read(self.places[x])
            if x.target == EXTEND
            else state.drop_unused(self.get(x), 2)
            for x in (key, value)
        )
        mask = mask and state.drop_unused(self.get(mask), 3)
        return function.attend(q, k, v, mask, sinks and self.get(sinks), *clauses)

    def write(self) -> Value:
        """Returns the logits."""
        for node in self.order:
            if node.op != "call_function" or not self.is_own(node):
                continue
            if node not in self.users and node.target != EXTEND:
                continue
            operands = self.list_operands(node)
            self.write_segment(operands)
            found = self.matches.get(node)
            if isinstance(found, Product):
                self.values[node] = self.write_product(node, found)
            elif isinstance(found, Lookup):
                indices = self.get(found.indices)
                self.values[node] = self.function.look_up(found.table, indices)
            elif node.target == ATTEND:
                self.values[node] = self.write_attention(node)
            else:
                self.function.state.extend(self.places[node], self.get(operands[0]))
        self.write_segment(self.results)
        logits, *states = map(self.get, self.results)
        slots = (n for n, x in self.step.sources.items() if isinstance(x, Slot))
        for node, state in zip(slots, states, strict=True):
            self.function.state.write_recurrent(self.places[node], state)
        return logits
