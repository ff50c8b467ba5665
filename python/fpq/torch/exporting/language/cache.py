"""A Transformers cache whose updates become ops of the trace."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import cache_utils


@torch.library.custom_op("fpq_export::extend", mutates_args=())
def extend(x: Tensor, kind: str, context: int) -> Tensor:
    """Appends keys or values, and returns all of the layer's. It is only traced."""
    raise NotImplementedError


@extend.register_fake
def _(x: Tensor, kind: str, context: int) -> Tensor:
    return x.new_empty(*x.shape[:2], context, x.shape[3])


class AttentionLayer(cache_utils.CacheLayerMixin):
    """Like a static layer, it shows the whole context, and its length is a tensor."""

    is_compileable = True
    is_sliding = False

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    def start(self, position: Tensor, context: int) -> None:
        self.length, self.context = position, context

    def lazy_initialization(self, key_states: Tensor, value_states: Tensor) -> None:
        """The caller owns the arrays."""

    def update(
        self, key_states: Tensor, value_states: Tensor, *_: Any, **__: Any
    ) -> tuple[Tensor, Tensor]:
        self.length = self.length + key_states.shape[2]
        self.keys = extend(key_states, "keys", self.context)
        self.values = extend(value_states, "values", self.context)
        self.is_initialized = True
        return self.keys, self.values

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        return self.context, 0

    def get_seq_length(self) -> Any:
        return self.length

    def get_max_length(self) -> int:
        return self.context


class HybridLayer(cache_utils.LinearAttentionLayer, AttentionLayer):  # type: ignore[override]
    def __init__(self, number_of_states: int) -> None:
        AttentionLayer.__init__(self)
        cache_utils.LinearAttentionLayer.__init__(self, number_of_states)

    get_seq_length = AttentionLayer.get_seq_length
    get_max_length = AttentionLayer.get_max_length


class Slot(NamedTuple):
    """Where a recurrent layer holds one of its states."""

    #: "conv_states" or "recurrent_states".
    kind: str
    layer: int
    number: int


def replace_layer(layer: Any) -> Any:
    match type(layer):
        case cache_utils.DynamicLayer | cache_utils.DynamicSlidingWindowLayer:
            return AttentionLayer()
        case (
            cache_utils.LinearAttentionAndFullAttentionLayer
            | cache_utils.LinearAttentionAndSlidingWindowAttentionLayer
        ):
            return HybridLayer(layer.number_of_states)
        case cache_utils.LinearAttentionLayer | cache_utils.DummyLayer:
            return layer
    raise NotImplementedError(f"its cache has a {type(layer).__name__}")


class TracedCache(cache_utils.DynamicCache):
    def __init__(self, config: Any, position: Tensor, context: int) -> None:
        super().__init__(config=config)
        self.position = position
        self.layers = [*map(replace_layer, self.layers)]
        for layer in self.layers:
            if isinstance(layer, AttentionLayer):
                layer.start(position, context)
            if isinstance(layer, cache_utils.LinearAttentionLayer):
                layer.cumulative_length_linear = position.clone()

    @property
    def is_recurrent(self) -> bool:
        return any(isinstance(x, cache_utils.LinearAttentionLayer) for x in self.layers)

    def list_states(self) -> Iterator[tuple[Slot, Tensor]]:
        kinds = "conv_states", "recurrent_states"
        for kind, (index, layer) in itertools.product(kinds, enumerate(self.layers)):
            for number, state in getattr(layer, kind, {}).items():
                if state is not None:
                    yield Slot(kind, index, number), state

    def restore(self, slots: Sequence[Slot], states: Sequence[Tensor]) -> None:
        for slot, state in zip(slots, states, strict=True):
            layer: Any = self.layers[slot.layer]
            getattr(layer, slot.kind)[slot.number] = state
            getattr(layer, f"is_{slot.kind}_initialized")[slot.number] = True
            layer.has_previous_state[slot.number] = True
            layer.dtype, layer.device = state.dtype, state.device
            if slot.kind == "conv_states":
                layer.conv_kernel_size[slot.number] = state.shape[-1]
