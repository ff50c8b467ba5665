"""Finds the layers of a model, and puts quantized ones in their place."""

import warnings
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from .._errors import Error, Remark
from .._gain import explain_no_gain
from .._operators.launch import select_device
from .._recipe import Choice
from .._rules import ActivationRules, RecipeLike, Rules, WeightRules
from .._scheme import Scheme
from .._tensor import quantize
from .modules import Embedding, Experts, Linear
from .saving import override_transformers
from .weight import Weight


def is_plain(layer: nn.Module, kind: type[nn.Module]) -> bool:
    """A subclass may compute something else."""
    return isinstance(layer, kind) and type(layer).forward is kind.forward


def is_conv1d(layer: nn.Module) -> bool:
    return type(layer).__name__ == "Conv1D" and hasattr(layer, "nf")


def is_table(layer: nn.Module) -> bool:
    return is_plain(layer, nn.Embedding) and layer.max_norm is None


def is_transposed(layer: nn.Module) -> bool:
    return is_conv1d(layer) or getattr(layer, "is_transposed", False)


def list_weights(layer: nn.Module) -> list[str]:
    """Returns the names of the weights that a layer of fpq's could take over."""
    own = dict(layer.named_parameters(recurse=False))
    if is_plain(layer, nn.Linear) or is_conv1d(layer) or is_table(layer):
        return ["weight"] * ("weight" in own)
    if hasattr(layer, "_apply_gate") and hasattr(layer, "has_gate"):
        is_known = not getattr(layer, "has_post_expert_norm", False)
        return [name for name in own if name.endswith("_proj") and is_known]
    return []


def get_rows(layer: Any) -> torch.Tensor:
    """Returns a linear layer's weight as [N, K]."""
    weight: torch.Tensor = layer.weight
    return weight.T if is_conv1d(layer) else weight


def gains(name: str, rows: torch.Tensor, scheme: Scheme) -> bool:
    """Returns whether to quantize a weight [..., N, K], and warns if not."""
    reason = explain_no_gain(scheme, rows.shape, rows.element_size())
    if reason:
        warnings.warn(f"{name}: left in float, since {reason}", Remark, stacklevel=2)
    return not reason


def layer_gains(model: nn.Module, name: str, scheme: Scheme) -> bool:
    """A layer of experts is quantized whole, or not at all."""
    layer = model.get_submodule(name)
    weights = (getattr(layer, attribute) for attribute in list_weights(layer))
    return all(
        gains(name, w.mT if is_transposed(layer) else w, scheme) for w in weights
    )


def match_linear_layers(model: nn.Module, rules: Rules) -> dict[str, Choice]:
    names = [
        name
        for name, layer in model.named_modules()
        if name and list_weights(layer) == ["weight"] and not is_table(layer)
    ]
    rules.verify(names)
    return {name: choice for name in names if (choice := rules.choose(name))}


def choose_linear_layers(model: nn.Module, rules: Rules) -> dict[str, Choice]:
    """Returns those that the rules match, and whose weights gain from it."""
    return {
        name: choice
        for name, choice in match_linear_layers(model, rules).items()
        if layer_gains(model, name, choice.weights)
    }


def put(model: nn.Module, name: str, new: nn.Module) -> None:
    """The new layer takes over the old one's mode and hooks."""
    old = model.get_submodule(name)
    vars(new).update(
        {key: value for key, value in vars(old).items() if key.startswith("_forward_")}
    )
    model.set_submodule(name, new.train(old.training))
    if isinstance(new, Linear | Embedding | Experts):
        override_transformers(model)


def replace(model: nn.Module, name: str, weights: Mapping[str, Weight]) -> nn.Module:
    layer: Any = model.get_submodule(name)
    if "weight" not in weights:
        new: nn.Module = Experts(layer, weights)
    elif is_table(layer):
        new = Embedding(weights["weight"], layer.padding_idx)
    else:
        new = Linear(weights["weight"], layer.bias, is_conv1d(layer))
    put(model, name, new)
    return new


def verify_finite(name: str, w: torch.Tensor) -> None:
    if w.is_meta:
        raise Error(f"'{name}' has no values: it is on the meta device")
    if not w.isfinite().all():
        place = (~w.isfinite()).nonzero()[0].tolist()
        raise Error(f"'{name}' holds a NaN or an infinity, at {place}")


def quantize_parameter(name: str, w: torch.Tensor, choice: Choice) -> Weight:
    verify_finite(name, w)
    scheme = choice.weights.for_each_matrix() if w.ndim > 2 else choice.weights
    with select_device(w.device):
        q = quantize(w.detach(), scheme, scale_rule=choice.scale_rule)
    return Weight(q, choice.activations, w.dtype, w.device)


def quantize_(
    model: nn.Module,
    weights: WeightRules = None,
    activations: ActivationRules = None,
    *,
    scale_rule: str | None = None,
    include: str | None = None,
    exclude: str | None = None,
    embeddings: bool = False,
    recipe: RecipeLike = None,
) -> nn.Module:
    """Swaps `nn.Linear`, GPT-2's `Conv1D` and experts in place, and returns the model.

    `weights` and `activations` are a scheme, or a dict from patterns of layers'
    names to schemes, in which the first match decides and None means floats.
    Weights are mxfp4 unless they, or a `recipe`, say otherwise.
    With `embeddings`, tables are quantized too, and a tied one is stored once.
    A layer that would not shrink stays in floats, with an `fpq.Remark`.
    """
    if list_weights(model):
        raise Error("a layer cannot replace itself; put it in an nn.Sequential")
    rules = Rules(weights, activations, scale_rule, include, exclude, recipe)
    layers = model.named_modules(remove_duplicate=False)
    names = [
        name
        for name, layer in layers
        if list_weights(layer) and (embeddings or not is_table(layer))
    ]
    rules.verify(names)

    # Nothing is swapped until all is quantized, so a failure leaves the model whole.
    shared: dict[tuple[int, Choice], Weight] = {}
    planned: dict[str, dict[str, Weight]] = {}
    for name in names:
        choice = rules.choose(name)
        if not choice or not layer_gains(model, name, choice.weights):
            continue
        layer, planned[name] = model.get_submodule(name), {}
        for attribute in list_weights(layer):
            w = getattr(layer, attribute)
            if (key := (id(w), choice)) not in shared:
                rows = w.mT if is_transposed(layer) else w
                shared[key] = quantize_parameter(f"{name}.{attribute}", rows, choice)
            planned[name][attribute] = shared[key]
    for name, new in planned.items():
        if list_weights(model.get_submodule(name)):
            replace(model, name, new)
    return model
