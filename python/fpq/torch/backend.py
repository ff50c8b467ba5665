"""`torch.compile(model, backend="fpq")`: the graph, with its linear layers on fpq."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch.utils.weak import WeakIdKeyDictionary

from .._native import Error
from .._recipe import Choice
from .._rules import Rules
from .._scheme import Scheme
from .launch import ELEMENTS, get_element
from .swap import quantize_parameter

OPTIONS = ["weights", "activations", "scale_rule"]
# Graphs break and are compiled again, so a parameter's copies are kept here.
packed = WeakIdKeyDictionary()


@dataclasses.dataclass
class Layers:
    choice: Choice | None

    def multiply(
        self, x: Tensor, w: Tensor, bias: Tensor | None, transposed: bool
    ) -> Tensor:
        choice = self.choice or Choice(Scheme(f"<{get_element(w.dtype)}>"), None, None)
        rows = w.mT if transposed else w
        # Fused optimizers leave the version as it is, so some values are compared too.
        sample = w.detach()[:: len(w) // 8 + 1, :: w.shape[1] // 8 + 1]
        version = w._version, w.data_ptr(), sample.tolist()
        copies = packed.setdefault(w, {})
        if copies.get((choice, transposed), [None])[0] != version:
            copies[choice, transposed] = (
                version,
                quantize_parameter("a weight", rows, choice),
            )
        y = copies[choice, transposed][1](x, bias)
        if torch.is_grad_enabled() and w.requires_grad:
            # This adds zeros, and the gradient that passes straight through the
            # rounding.
            y = y + torch.nn.functional.linear(x.detach(), rows - rows.detach())
        return y


def match(node: fx.Node) -> tuple[Any, Any, Any, bool] | None:
    """Returns the input, weight and bias of a linear layer, and if it is transposed."""
    if node.op != "call_function" or node.kwargs.keys() - {"bias"}:
        return None
    if node.target is torch.nn.functional.linear:
        x, w, bias = (*node.args, node.kwargs.get("bias"))[:3]
        return x, w, bias, False
    if node.target is torch.addmm and node.args[0].meta["example_value"].ndim == 1:
        bias, x, w = node.args
        return x, w, bias, True
    return None


def compile_graph(
    graph: fx.GraphModule,
    inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """Float weights stay exact, unless the `options` give them a scheme."""
    options = options or {}
    if options.keys() - OPTIONS or (options and "weights" not in options):
        raise Error(
            f"the options are {', '.join(OPTIONS)}, and the others need the first"
        )
    layers = Layers(Rules(**options).choose("") if options else None)
    values = dict(zip(graph.graph.find_nodes(op="placeholder"), inputs, strict=True))

    def linear(x: Tensor, w: Tensor, bias: Tensor | None, transposed: bool) -> Tensor:
        return layers.multiply(x, w, bias, transposed)

    for node in graph.graph.nodes:
        if operands := match(node):
            w = values.get(operands[1])
            if (
                isinstance(w, torch.nn.Parameter)
                and w.ndim == 2
                and w.dtype in ELEMENTS
            ):
                node.target, node.args, node.kwargs = linear, operands, {}
    graph.recompile()
    forward: Callable[..., Any] = graph.forward
    return forward
