"""Training with all three matmuls of a linear layer on fpq's kernels."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .._errors import Error
from .._operators.casts import EXACT, Cast, Casts, multiply, round_trip
from .._recipe import Choice
from .._rules import ActivationRules, Rules, WeightRules, search
from .modules import Linear
from .swap import (
    choose_linear_layers,
    is_conv1d,
    match_linear_layers,
    put,
    quantize_parameter,
)


class Precision(NamedTuple):
    """The casts of `x @ w.T`, of `dy @ w`, and of `dy.T @ x`."""

    forward: Casts
    by_input: Casts = EXACT
    by_weight: Casts = EXACT
    #: Whether gradients see the operands as the forward pass rounded them.
    is_straight_through: bool = False


E4M3, E5M2, MXFP8 = Cast("fp8_tensor"), Cast("fp8_e5m2"), Cast("mxfp8_e4m3", "rceil")
NVFP4, NOISY_NVFP4 = Cast("nvfp4"), Cast("nvfp4", stochastic=True)
# In tiles, a weight and its transpose round alike.
NVFP4_TILES = Cast("nvfp4_2d")
PRECISIONS = {
    "fp8": Precision(Casts(E4M3, E4M3), Casts(E5M2, E4M3), Casts(E5M2, E4M3)),
    "mxfp8": Precision(Casts(MXFP8, MXFP8), Casts(MXFP8, MXFP8), Casts(MXFP8, MXFP8)),
    "nvfp4": Precision(
        Casts(NVFP4, NVFP4_TILES),
        Casts(NOISY_NVFP4, NVFP4_TILES),
        Casts(NOISY_NVFP4, NVFP4, rotates=True),
    ),
}


class Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, w: Tensor, precision: Precision) -> Tensor:
        ctx.save_for_backward(x, w)
        ctx.precision = precision
        return multiply(x, w, precision.forward)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, w), precision = ctx.saved_tensors, ctx.precision
        gradient = gradient.to(x.dtype)
        if precision.is_straight_through:
            lhs, rhs, _ = precision.forward
            x = round_trip(x, lhs.scheme, lhs.scale_rule)
            w = round_trip(w, rhs.scheme, rhs.scale_rule)
        by_input = (
            multiply(gradient, w.T, precision.by_input)
            if ctx.needs_input_grad[0]
            else None
        )
        by_weight = (
            multiply(gradient.T, x.T, precision.by_weight)
            if ctx.needs_input_grad[1]
            else None
        )
        return by_input, by_weight, None


class TrainedLinear(nn.Module):
    """Keeps the float parameters of the layer that it stands for, under their names."""

    weight: nn.Parameter
    bias: nn.Parameter | None

    def __init__(
        self, layer: Any, precision: Precision, choice: Choice | None = None
    ) -> None:
        super().__init__()
        self.weight, self.transposed = layer.weight, is_conv1d(layer)
        self.register_parameter("bias", layer.bias)
        self.precision, self.choice = precision, choice

    def get_rows(self) -> Tensor:
        return self.weight.T if self.transposed else self.weight

    def forward(self, input: Tensor) -> Tensor:
        x, device = input.reshape(-1, input.shape[-1]), input.device.type
        x = (
            x.to(torch.get_autocast_dtype(device))
            if torch.is_autocast_enabled(device)
            else x
        )
        y: Tensor = Product.apply(x, self.get_rows().to(x.dtype), self.precision)
        y = y if self.bias is None else y + self.bias
        return y.to(x.dtype).view(*input.shape[:-1], y.shape[-1])


def train_in_(
    model: nn.Module,
    precision: str,
    *,
    include: str | None = None,
    exclude: str | None = None,
) -> nn.Module:
    """Has linear layers compute in "fp8", "mxfp8" or "nvfp4", forward and backward."""
    if precision not in PRECISIONS:
        raise Error(
            f"unknown precision '{precision}';"
            f" the known ones are {', '.join(PRECISIONS)}"
        )
    for name in match_linear_layers(
        model, Rules("bf16", include=include, exclude=exclude)
    ):
        put(
            model, name, TrainedLinear(model.get_submodule(name), PRECISIONS[precision])
        )
    return model


def prepare_qat_(
    model: nn.Module,
    weights: WeightRules = "mxfp4",
    activations: ActivationRules = None,
    *,
    scale_rule: str | None = None,
    include: str | None = None,
    exclude: str | None = None,
) -> nn.Module:
    """Gives a model the forward pass that `quantize_` would, and keeps it trainable."""
    choices = choose_linear_layers(
        model, Rules(weights, activations, scale_rule, include, exclude)
    )
    if any(
        choice.activations and choice.activations.scale for choice in choices.values()
    ):
        raise Error("training takes no static scale for activations")
    for name, choice in choices.items():
        how = choice.activations
        casts = Casts(
            Cast(how.scheme, how.scale_rule) if how else Cast(),
            Cast(choice.weights.name, choice.scale_rule),
        )
        precision = Precision(casts, is_straight_through=True)
        put(model, name, TrainedLinear(model.get_submodule(name), precision, choice))
    return model


def finish_qat_(model: nn.Module) -> nn.Module:
    """Drops the floats, and leaves the layers that `quantize_` makes."""
    for name, layer in list(model.named_modules()):
        if isinstance(layer, TrainedLinear) and layer.choice:
            weight = quantize_parameter(
                f"{name}.weight", layer.get_rows(), layer.choice
            )
            put(model, name, Linear(weight, layer.bias, layer.transposed))
    return model


class LoRALinear(nn.Module):
    """A frozen quantized layer, plus `up @ down`, which starts at zero."""

    def __init__(self, base: Linear, rank: int, alpha: float) -> None:
        super().__init__()
        self.base, self.factor, device = base, alpha / rank, base.weight.device
        self.down = nn.Parameter(
            torch.randn(rank, base.in_features, device=device) * base.in_features**-0.5
        )
        self.up = nn.Parameter(torch.zeros(base.out_features, rank, device=device))

    def forward(self, input: Tensor) -> Tensor:
        x = input.reshape(-1, input.shape[-1])
        for w in (self.down, self.up):
            x = Product.apply(x.to(input.dtype), w, Precision(EXACT))
        y: Tensor = self.base(input)
        return y + (self.factor * x).view(y.shape).to(y.dtype)


def add_lora_(
    model: nn.Module, rank: int = 16, alpha: float | None = None, *, include: str = ""
) -> nn.Module:
    """Freezes a quantized model, and gives its linear layers adapters to train."""
    layers = {
        name: layer
        for name, layer in model.named_modules()
        if isinstance(layer, Linear)
    }
    if not layers or rank < 1:
        raise Error(
            "LoRA needs a positive rank, and a model that `quantize_` or `load` made"
        )
    Rules("nf4", include=include).verify(layers)
    model.requires_grad_(False)
    for name, layer in layers.items():
        if search(include, name):
            model.set_submodule(name, LoRALinear(layer, rank, alpha or rank))
    return model
