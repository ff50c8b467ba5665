"""The ops between a model's products, lowered by torch-mlir once for each kind.

Equal layers have equal segments, so lowering takes as long for any depth.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import fx
from torch.fx.experimental.proxy_tensor import make_fx

from ..decompositions import get_decompositions
from ..lowering import importing
from .products import get_shape

VALUE = re.compile(r"%([\w$.-]+)")


class Body(NamedTuple):
    """The text of a function's ops, whose arguments are %arg0 and so on."""

    ops: str
    results: list[str]

    def instantiate(self, prefix: str, arguments: Sequence[str]) -> "Body":
        """Returns a copy that can stand in another function."""
        names = {f"arg{index}": name for index, name in enumerate(arguments)}

        def rename(text: str) -> str:
            return VALUE.sub(lambda m: names.get(m[1], f"%{prefix}_{m[1]}"), text)

        return Body(rename(self.ops), [*map(rename, self.results)])


def extract(
    inputs: Sequence[fx.Node], nodes: Sequence[fx.Node], outputs: Sequence[fx.Node]
) -> fx.Graph:
    graph = fx.Graph()
    copies = {node: graph.placeholder(f"x{i}") for i, node in enumerate(inputs)}
    for index, node in enumerate(nodes):
        args, kwargs = fx.map_arg((node.args, node.kwargs), copies.__getitem__)
        copies[node] = graph.create_node(
            node.op, node.target, args, kwargs, f"y{index}"
        )
    graph.output(tuple(copies[node] for node in outputs))
    return graph


def lower(graph: fx.Graph, examples: Sequence[Any], mode: Any) -> Body:
    with mode:
        run = fx.Interpreter(fx.GraphModule({}, graph)).run
        traced = make_fx(run, get_decompositions(), "symbolic")(*examples)
    traced.graph.eliminate_dead_code()
    with importing(traced.graph) as main:
        text = main.get_asm(use_local_scope=True)
    _, *ops, end, _ = text.strip().splitlines()
    return Body("\n".join(ops), re.findall(r"%[^\s,]+", end))


class Segments:
    def __init__(self, mode: Any) -> None:
        self.mode = mode
        self.bodies: dict[tuple[Any, ...], Body] = {}

    def get(
        self,
        inputs: Sequence[fx.Node],
        nodes: Sequence[fx.Node],
        outputs: Sequence[fx.Node],
    ) -> Body:
        graph = extract(inputs, nodes, outputs)
        examples = [node.meta["val"] for node in inputs]
        key = str(graph), *map(get_shape, inputs), *(x.dtype for x in examples)
        if key not in self.bodies:
            self.bodies[key] = lower(graph, examples, self.mode)
        return self.bodies[key]
