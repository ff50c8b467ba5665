"""Training with all three matmuls of a linear layer on fpq's kernels."""

import dataclasses
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn

from .._errors import Error, expect
from .._layers import Role
from .._operators.casts import EXACT, Cast, Casts, multiply, round_trip
from .._recipe import Choice
from .._rules import ActivationRules, Patterns, Rules, WeightRules
from .layers import Owner, find_layers, get_rows, is_called, is_conv1d, list_owners
from .quantization import choose, install, quantize_parameter, report, verify_unsharded
from .weight import Weight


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
        by_input = by_weight = None
        if ctx.needs_input_grad[0]:
            by_input = multiply(gradient, w.T, precision.by_input)
        if ctx.needs_input_grad[1]:
            by_weight = multiply(gradient.T, x.T, precision.by_weight)
        return by_input, by_weight, None


@dataclasses.dataclass(eq=False)
class TrainedForward:
    """Replaces one layer's `forward`. The layer keeps its float parameters."""

    layer: Any
    precision: Precision
    #: What `finish_qat_` is to make of the weight.
    choice: Choice | None = None

    def __call__(self, input: Tensor) -> Tensor:
        layer, device = self.layer, input.device.type
        if isinstance(layer.weight, Weight):
            return cast(Tensor, type(layer).forward(layer, input))
        x = input.reshape(-1, input.shape[-1])
        if torch.is_autocast_enabled(device):
            x = x.to(torch.get_autocast_dtype(device))
        y: Tensor = Product.apply(x, get_rows(layer).to(x.dtype), self.precision)
        y = y if layer.bias is None else y + layer.bias
        return y.to(x.dtype).view(*input.shape[:-1], y.shape[-1])


def is_plain_linear(model: nn.Module, owner: Owner) -> bool:
    """Returns whether a layer computes as a linear one, which a subclass may not."""
    layer = owner.module
    is_plain = type(layer).forward is nn.Linear.forward or is_conv1d(layer)
    return is_plain and is_called(model, owner)


def keep_called(layer: nn.Module, inputs: Any) -> None:
    """With any hook inside it, `nn.TransformerEncoderLayer` calls its linear layers."""


def set_forward(
    layer: nn.Module, precision: Precision, choice: Choice | None = None
) -> None:
    if keep_called not in layer._forward_pre_hooks.values():
        layer.register_forward_pre_hook(keep_called)
    layer.forward = TrainedForward(layer, precision, choice)


def train_in_(
    model: nn.Module,
    precision: str,
    *,
    include: Patterns = None,
    exclude: Patterns = None,
) -> nn.Module:
    """Makes linear layers run their forward and backward matmuls in low precision.

    The parameters stay in floats. See docs/training.md.

    Args:
        model: Any module. It is changed in place and returned.
        precision: "fp8", "mxfp8" or "nvfp4".
        include: A regular expression or a list of names. Only the layers that match
            are changed. An MoE router is changed only if this names it.
        exclude: Like `include`, for layers to leave unchanged.
    """
    expect(model, nn.Module, "a torch.nn.Module")
    if precision not in PRECISIONS:
        raise Error(
            f"unknown precision '{precision}';"
            f" the known ones are {', '.join(PRECISIONS)}"
        )
    rules, owners = Rules("bf16", include=include, exclude=exclude), list_owners(model)
    layers = {
        owner.prefix: (owner.module, layer.role)
        for name, layer in find_layers(model).items()
        if layer.role in (Role.LINEAR, Role.TIED_HEAD, Role.ROUTER)
        for owner in owners[name]
        if is_plain_linear(model, owner)
    }
    rules.verify(layers)
    for name, (module, role) in layers.items():
        if rules.choose(name) and (role is not Role.ROUTER or rules.asks_for(name)):
            set_forward(module, PRECISIONS[precision])
    return model


def prepare_qat_(
    model: nn.Module,
    weights: WeightRules = None,
    activations: ActivationRules = None,
    *,
    scale_rule: str | None = None,
    include: Patterns = None,
    exclude: Patterns = None,
) -> nn.Module:
    """Prepares linear layers for quantization-aware training (QAT).

    The parameters stay in floats, but each forward pass rounds them as `quantize_`
    would. Gradients pass straight through the rounding. After training, call
    `finish_qat_`.

    Args:
        model: Any module. It is changed in place and returned.
        weights: A scheme or a dict of schemes, as in `quantize_`.
        activations: A scheme or a dict of schemes for the layers' inputs.
        scale_rule: How the weights' scales are chosen, as in `fpq.quantize`.
        include: A regular expression or a list of names. Only the layers that match
            are prepared.
        exclude: Like `include`, for layers to leave unchanged.

    Example:
        model = fpq.torch.prepare_qat_(nn.Sequential(nn.Linear(64, 64)), "mxfp4")
        model(torch.ones(2, 64)).sum().backward()
        fpq.torch.finish_qat_(model)
    """
    rules = Rules(weights, activations, scale_rule, include, exclude)
    selection = choose(model, rules)
    if any(c.activations and c.activations.scale for c in selection.choices.values()):
        raise Error("training takes no static scale for activations")
    owners = list_owners(model)
    for name, choice in list(selection.choices.items()):
        if not all(is_plain_linear(model, owner) for owner in owners[name]):
            selection.leave(
                name, "layers other than plain linear ones, which QAT leaves"
            )
            continue
        how = choice.activations
        casts = Casts(
            Cast(how.scheme, how.scale_rule) if how else Cast(),
            Cast(choice.weights.name, choice.scale_rule),
        )
        precision = Precision(casts, is_straight_through=True)
        for owner in owners[name]:
            set_forward(owner.module, precision, choice)
    if not selection.choices and not selection.details:
        raise Error("found no plain linear layer to train", *selection.summarize())
    report(selection)
    return model


def finish_qat_(model: nn.Module) -> nn.Module:
    """Ends QAT, by quantizing the weights of the layers that `prepare_qat_` changed.

    Args:
        model: The trained model. It is changed in place and returned.
    """
    verify_unsharded(model)
    weights, layers = {}, set()
    for name, owners in list_owners(model).items():
        (_, layer, attribute), *_ = owners
        forward = layer.forward
        choice = forward.choice if isinstance(forward, TrainedForward) else None
        if choice and attribute == "weight":
            w = owners[0].tensor
            weights[name] = quantize_parameter(name, w, choice, is_conv1d(layer))
            layers |= {owner.module for owner in owners}
    if not weights:
        raise Error(
            "found no layer that prepare_qat_ took; after loading, call it again"
        )
    for layer in layers:
        del layer.forward
    install(model, weights)
    return model
