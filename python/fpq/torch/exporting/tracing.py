"""A model as a graph of PyTorch's ops, whose weights are named inputs."""

import contextlib
import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.export.graph_signature import InputKind, OutputKind

from ..._errors import Error
from ..weight import Weight

# What a Transformers configuration must say for its model to be one graph of tensors.
# Its other ways to run experts branch on the routing, or have no lowering.
SETTINGS = {"use_cache": False, "_experts_implementation_internal": "batched_mm"}


@dataclasses.dataclass
class Graph:
    ops: fx.Graph
    #: By name, in the order of the graph's first inputs. The others are the caller's.
    weights: dict[str, Tensor]


@contextlib.contextmanager
def made_traceable(model: nn.Module) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        for layer in model.modules():
            config = getattr(layer, "config", None)
            for key, value in SETTINGS.items():
                if key in getattr(config, "__dict__", ()):
                    undo.callback(setattr, config, key, getattr(config, key))
                    setattr(config, key, value)
        yield


def take_weights(program: torch.export.ExportedProgram) -> dict[str, Tensor]:
    """Leaves one input for each weight in use. A tied one has all its names."""
    state = {**program.state_dict, **program.constants}
    inputs = program.graph.find_nodes(op="placeholder")
    ties: dict[Any, list[tuple[str, fx.Node]]] = defaultdict(list)
    for spec, node in zip(program.graph_signature.input_specs, inputs, strict=True):
        if spec.kind != InputKind.USER_INPUT:
            ties[id(state[spec.target])].append((str(spec.target), node))
        elif not isinstance(node.meta["val"], Tensor) and not node.users:
            program.graph.erase_node(node)

    weights = {}
    for (name, first), *others in ties.values():
        for _, node in others:
            node.replace_all_uses_with(first)
            program.graph.erase_node(node)
        if first.users:
            weights["__".join([name, *dict(others)])] = state[name]
        else:
            program.graph.erase_node(first)
    return weights


def keep_returned_tensors(program: torch.export.ExportedProgram) -> None:
    output = program.graph.output_node()
    (results,) = output.args
    assert isinstance(results, Sequence)
    kept = []
    for spec, result in zip(program.graph_signature.output_specs, results, strict=True):
        if spec.kind != OutputKind.USER_OUTPUT:
            raise Error(
                f"the model writes to '{spec.target}', which an export cannot;"
                " if it is in training mode, call eval() first"
            )
        if isinstance(result, fx.Node):
            kept.append(result)
    output.args = (tuple(kept),)


def trace(
    model: nn.Module,
    args: Tensor | Sequence[Any] | Mapping[str, Any],
    dynamic_shapes: Any,
) -> Graph:
    from .decompositions import get_decompositions

    for name, parameter in model.named_parameters():
        if isinstance(parameter, Weight):
            raise Error(
                f"'{name}' is quantized; export the float model and quantize the"
                " module, or call fpq.torch.dequantize_ first"
            )
        if parameter.is_meta:
            raise Error(f"'{name}' is on the meta device, and has no values")
    keywords = dict(args) if isinstance(args, Mapping) else {}
    if isinstance(args, Tensor | Mapping):
        args = [args] if isinstance(args, Tensor) else []

    with made_traceable(model), torch.no_grad():
        program = torch.export.export(
            model, tuple(args), keywords, dynamic_shapes=dynamic_shapes, strict=False
        )
        program = program.run_decompositions(get_decompositions())
    keep_returned_tensors(program)
    return Graph(program.graph, take_weights(program))
