"""`torch.compile(model, backend="fpq")`: the graph, with its linear layers on fpq."""

import dataclasses
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx
from torch.utils.weak import WeakIdKeyDictionary

from .._errors import Error, Remark
from .._gain import explain_no_gain
from .._operators.launch import ELEMENTS, get_element
from .._recipe import Choice
from .._rules import Rules
from .._scheme import Scheme
from .checksums import compute_checksums
from .quantization import quantize_parameter
from .weight import Weight

OPTIONS = ["weights", "activations", "scale_rule"]
# Graphs break and are compiled again, so a parameter's copies are kept here.
packed = WeakIdKeyDictionary()


class PackedCopy(NamedTuple):
    weight: Weight
    #: Those of the floats that it was made from.
    checksums: Tensor


def get_packed(w: Tensor, transposed: bool, choice: Choice) -> Weight:
    """Returns the packed copy of `w`, which is made again if `w` has changed.

    Only the values can tell. Fused optimizers, `.data` and NumPy's views all write
    without raising a tensor's version, and an inference tensor has none.
    """
    rows, checksums = w.mT if transposed else w, compute_checksums(w)
    copies: dict[tuple[Choice, bool], PackedCopy] = packed.setdefault(w, {})
    copy = copies.get((choice, transposed))
    if (
        copy is None
        or (copy.weight.shape, copy.weight.dtype) != (rows.shape, w.dtype)
        or copy.weight.device != w.device
        or not torch.equal(copy.checksums, checksums)
    ):
        copy = PackedCopy(quantize_parameter("a weight", rows, choice), checksums)
        copies[choice, transposed] = copy
    return copy.weight


@dataclasses.dataclass
class Layers:
    choice: Choice | None

    def takes(self, name: str, w: Any, transposed: bool) -> bool:
        is_plain = isinstance(w, torch.nn.Parameter) and not isinstance(w, Weight)
        if not is_plain or w.ndim != 2 or w.dtype not in ELEMENTS:
            return False
        shape = (w.mT if transposed else w).shape
        reason = self.choice and explain_no_gain(self.choice.weights, shape, w.itemsize)
        if reason:
            warnings.warn(
                f"{name}: left in float, since {reason}", Remark, stacklevel=2
            )
        return not reason

    def multiply(
        self, x: Tensor, w: Tensor, bias: Tensor | None, transposed: bool
    ) -> Tensor:
        choice = self.choice or Choice(Scheme(f"<{get_element(w.dtype)}>"), None, None)
        y = torch.nn.functional.linear(x, get_packed(w, transposed, choice), bias)
        if torch.is_grad_enabled() and w.requires_grad:
            # This adds zeros, and the gradient that passes straight through the
            # rounding.
            rows = w.mT if transposed else w
            y = y + torch.nn.functional.linear(x, rows - rows.detach())
        return y


def match(node: fx.Node) -> tuple[Any, Any, Any, bool] | None:
    """Returns the input, weight and bias of a linear layer, and if it is transposed."""
    if node.op != "call_function" or node.kwargs.keys() - {"bias"}:
        return None
    if node.target is torch.nn.functional.linear:
        x, w, bias = (*node.args, node.kwargs.get("bias"))[:3]
        return x, w, bias, False
    if node.target is torch.addmm:
        bias, x, w = node.args
        if isinstance(bias, fx.Node) and bias.meta["example_value"].ndim == 1:
            return x, w, bias, True
    return None


def compile_graph(
    graph: fx.GraphModule,
    inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """Runs a graph's matmuls on fpq, exactly unless `options` name a scheme."""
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
            _, w, _, transposed = operands
            if layers.takes(str(w), values.get(w), transposed):
                node.target, node.args, node.kwargs = linear, operands, {}
    graph.recompile()
    forward: Callable[..., Any] = graph.forward
    return forward
