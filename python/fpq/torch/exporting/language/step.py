"""A language model's forward pass with a cache, as a graph of PyTorch's ops."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch._dynamo.source import ConstantSource
from torch._export.utils import _compiling_state_context
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv

from ....checkpoint import Checkpoint, Entry
from ....export.errors import Unexportable
from . import model as models
from .binding import Binding
from .cache import Slot, TracedCache
from .pairs import ComplexAsPairs

# The length at which a prompt is traced. Any other must give the same graph.
EXAMPLE_LENGTH = 7
# What an input of a graph stands for. A string names a parameter that is missing.
Source = Entry | Tensor | Slot | str


@dataclasses.dataclass
class Step:
    """Its results are the logits, and the new value of each recurrent state."""

    module: fx.GraphModule
    tokens: fx.Node
    position: fx.Node
    sources: dict[fx.Node, Source]


def verify_any_length(length: torch.SymInt, context: int) -> None:
    """Refuses a trace in which the model has branched on the prompt's length."""
    symbol, shapes = length.node._expr, length.node.shape_env
    assert shapes
    powers = (1 << bits for bits in range(7, context.bit_length()))
    sizes = {*range(2, min(context, 130)), *powers, max(context, 2)}
    for guard in shapes.guards:
        if not all(guard.expr.subs(symbol, size) for size in sizes):
            condition = str(guard.expr).replace(str(symbol), "length")
            raise NotImplementedError(f"its code depends on whether {condition}")


def trace_without_writes(function: Callable[..., Any], *inputs: Any) -> fx.GraphModule:
    """Takes two passes, since not all of a model's own code can be functionalized."""
    module: fx.GraphModule = make_fx(function, tracing_mode="symbolic")(*inputs)
    schemas = (getattr(node.target, "_schema", None) for node in module.graph.nodes)
    if any(schema and schema.is_mutable for schema in schemas):
        module = make_fx(torch.func.functionalize(module), tracing_mode="symbolic")(
            *inputs
        )
    return module


def list_attributes(model: Any) -> list[int]:
    """Identifies the tensors that modules hold, beside parameters and buffers."""
    values = (value for module in model.modules() for value in vars(module).values())
    return [id(value) for value in values if isinstance(value, Tensor)]


class Tracer:
    def __init__(self, checkpoint: Checkpoint, context: int) -> None:
        self.checkpoint, self.context = checkpoint, context
        self.model = models.build(checkpoint)
        #: Whether the model gets a padding mask, which hides nothing.
        self.gives_mask = False
        self.binding = Binding(self.model, checkpoint)
        self.buffers = dict(self.model.named_non_persistent_buffers())
        self.attributes = list_attributes(self.model)
        self.options = inspect.signature(self.model.forward).parameters
        self.mode = FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True)
        with models.refusing(checkpoint), self.mode, torch.no_grad():
            entries = self.binding.entries.items()
            self.stored = {name: torch.empty(e.stored_shape) for name, e in entries}
            found = self.binding.make_parameters(self.stored)
            # One that the text never reaches, as in a vision tower, may be missing.
            self.given = {
                name: torch.empty(shape)
                for name, shape in self.binding.shapes.items()
                if name not in found
            }
            for name, buffer in self.buffers.items():
                self.given[name] = torch.empty(buffer.shape, dtype=buffer.dtype)
            self.states = self.find_states()

    def run(
        self,
        tokens: Tensor,
        cache: TracedCache,
        stored: Mapping[str, Tensor],
        given: Mapping[str, Tensor],
        all_logits: bool,
    ) -> Tensor:
        # Some kinds of RoPE write to their buffers.
        tensors = {name: tensor.clone() for name, tensor in given.items()}
        tensors |= self.binding.make_parameters(stored)
        options: dict[str, Any] = {"cache": cache, "use_cache": True}
        if "cache" not in self.options:
            raise NotImplementedError("it does not take Transformers' cache")
        # As in `generate`, since some models would otherwise start each call at 0.
        if "position_ids" in self.options:
            places = torch.arange(tokens.shape[0]) + cache.position
            options["position_ids"] = places[None]
        if self.gives_mask:
            options["attention_mask"] = torch.ones(1, self.context, dtype=torch.long)
        if "logits_to_keep" in self.options:
            options["logits_to_keep"] = 0 if all_logits else 1
        options["input_ids"] = tokens[None]
        # Transformers then leaves out its checks of tensors' values.
        with _compiling_state_context(), ComplexAsPairs():
            output = torch.func.functional_call(
                self.model, tensors, (), options, tie_weights=False
            )
        is_changed = list_attributes(self.model) != self.attributes
        if output.get("cache") is not cache or is_changed:
            raise NotImplementedError("it keeps a state outside Transformers' cache")
        logits: Tensor = output.logits[0]
        return logits if all_logits else logits[-1]

    def find_states(self) -> dict[Slot, Tensor]:
        """Runs a first token, at which recurrent layers make their states."""
        position = torch.zeros((), dtype=torch.long)
        cache = TracedCache(self.model.config, position, self.context)
        if cache.is_recurrent:
            self.run(position.new_empty(1), cache, self.stored, self.given, False)
        return {slot: torch.empty(x.shape) for slot, x in cache.list_states()}

    def make_length(self) -> torch.SymInt:
        shapes = self.mode.shape_env
        assert shapes
        symbol = shapes.create_symbol(
            EXAMPLE_LENGTH, ConstantSource("length"), DimDynamic.DYNAMIC
        )
        length = shapes.create_symintnode(symbol, hint=EXAMPLE_LENGTH)
        assert isinstance(length, torch.SymInt)
        return length

    def trace_token(self) -> Step:
        try:
            return self.trace(is_prompt=False)
        except Unexportable:
            if "attention_mask" not in self.options:
                raise
        # It may make one as long as the cache, whose length is a tensor here.
        self.gives_mask = True
        return self.trace(is_prompt=False)

    def trace(self, is_prompt: bool, all_logits: bool = False) -> Step:
        """Takes any number of tokens if `is_prompt`, and otherwise one."""

        def step(
            tokens: Tensor,
            position: Tensor,
            stored: Mapping[str, Tensor],
            given: Mapping[str, Tensor],
            states: Sequence[Tensor],
        ) -> list[Tensor]:
            cache = TracedCache(self.model.config, position, self.context)
            states = [torch.where(position == 0, 0, state) for state in states]
            cache.restore([*self.states], states)
            logits = self.run(tokens, cache, stored, given, all_logits)
            return [logits, *(state for _, state in cache.list_states())]

        length = self.make_length() if is_prompt else 1
        with self.mode:
            inputs: list[Any] = [
                torch.empty(shape, dtype=torch.long) for shape in ((length,), ())
            ]
        inputs += self.stored, self.given, [*self.states.values()]
        with models.refusing(self.checkpoint), torch.no_grad():
            module = trace_without_writes(step, *inputs)
            if isinstance(length, torch.SymInt):
                verify_any_length(length, self.context)

        tokens, position, *others = module.graph.find_nodes(op="placeholder")
        meanings: list[Source] = [*self.binding.entries.values()]
        meanings += (self.buffers.get(name, name) for name in self.given)
        sources = dict(zip(others, [*meanings, *self.states], strict=True))
        for node in module.graph.find_nodes(op="get_attr"):
            sources[node] = getattr(module, str(node.target))
        return Step(module, tokens, position, sources)
