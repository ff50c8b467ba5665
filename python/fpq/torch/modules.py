"""The layers that take the place of PyTorch's and Transformers'."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .weight import Weight


class Linear(nn.Module):
    """`transposed` notes that the layer it stands for held its weight as [K, N].

    `refine_` may add a `smoothing` of the input, and a branch through `down` and `up`.
    """

    bias: nn.Parameter | None
    smoothing: Tensor | None
    down: Weight | None
    up: Weight | None

    def __init__(
        self, weight: Weight, bias: nn.Parameter | None = None, transposed: bool = False
    ) -> None:
        super().__init__()
        self.weight, self.transposed = weight, transposed
        self.out_features, self.in_features = weight.shape
        self.register_parameter("bias", bias)
        self.register_buffer("smoothing", None)
        self.register_module("down", None)
        self.register_module("up", None)

    def forward(self, input: Tensor) -> Tensor:
        x = input if self.smoothing is None else input * self.smoothing
        y = self.weight.forward(x, self.bias)
        return y if self.up is None or self.down is None else y + self.up(self.down(x))


class Embedding(nn.Module):
    def __init__(self, weight: Weight, padding_idx: int | None = None) -> None:
        super().__init__()
        self.weight, self.padding_idx = weight, padding_idx
        self.num_embeddings, self.embedding_dim = weight.shape

    def forward(self, input: Tensor) -> Tensor:
        return self.weight.gather(input)


class Experts(nn.Module):
    """Transformers' experts, on `fpq.grouped_matmul`.

    `source` keeps its biases and its activation function. The gate and up
    projections may be apart, since each may have global scales of its own.
    """

    def __init__(self, source: Any, weights: Mapping[str, Weight]) -> None:
        super().__init__()
        self.num_experts, self.transposed = source.num_experts, source.is_transposed
        self.inward: Sequence[str] = [name for name in weights if name != "down_proj"]
        for name, weight in weights.items():
            self.add_module(name, weight)
        for name, parameter in list(source.named_parameters(recurse=False)):
            if name.endswith("_proj"):
                delattr(source, name)
            elif name.endswith("_proj_bias"):
                self.register_parameter(name, parameter)
                delattr(source, name)
        self.source = source

    def project(self, name: str, x: Tensor, sizes: Tensor, experts: Tensor) -> Tensor:
        y: Tensor = getattr(self, name)(x, sizes=sizes)
        bias = getattr(self, f"{name}_bias", None)
        return y if bias is None else y + bias[experts]

    def forward(
        self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor
    ) -> Tensor:
        experts, order = top_k_index.reshape(-1).sort(stable=True)
        sizes = experts.new_zeros(self.num_experts).scatter_add_(
            0, experts, torch.ones_like(experts)
        )
        x = hidden_states[order // top_k_index.shape[-1]]
        x = torch.cat(
            [self.project(name, x, sizes, experts) for name in self.inward], -1
        )
        x = (
            self.source._apply_gate(x)
            if self.source.has_gate
            else self.source.act_fn(x)
        )
        y = self.project("down_proj", x, sizes, experts)[order.argsort()]
        y = y.view(*top_k_index.shape, y.shape[-1]) * top_k_weights[..., None]
        return y.sum(-2).to(hidden_states.dtype)
