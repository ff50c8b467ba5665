"""Quantizes the weights of a model in place, and decodes them again."""

import warnings
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.distributed.tensor import DTensor

from .._errors import Error, Remark, expect
from .._layers import Role, Selection, select
from .._operators.launch import select_device
from .._recipe import Choice
from .._rules import ActivationRules, Patterns, RecipeLike, Rules, WeightRules
from .._tensor import quantize
from .._types import Array
from ..checkpoint.adaptation import adapt, get_shared_scale, verify_format
from .integrations import connect, find_library
from .layers import assign, find_layers, list_owners
from .weight import Encoded, Weight

WEIGHT_ROLES = Role.LINEAR, Role.EXPERTS, Role.EMBEDDING, Role.TIED_HEAD


def is_quantized(tensor: Tensor) -> bool:
    return isinstance(tensor, Weight) and isinstance(tensor.shared.contents, Encoded)


def verify_unsharded(model: nn.Module) -> None:
    """Refuses a model under FSDP2, whose parameters cannot be replaced."""
    expect(model, nn.Module, "a torch.nn.Module")
    for name, tensor in model.named_parameters():
        if isinstance(tensor, DTensor):
            raise Error(
                f"'{name}' is sharded; do this before fully_shard, or save the model"
                " with fpq.torch.save, and do it to the one that fpq.torch.load returns"
            )


def choose(
    model: nn.Module,
    rules: Rules,
    embeddings: bool | None = None,
    format: str = "fpq",
    consumer: str | None = None,
) -> Selection:
    """Selects among the weights that are still in floats, for a file in `format`."""
    verify_format(format, consumer)
    verify_unsharded(model)
    layers = find_layers(model)
    if not any(layer.role in WEIGHT_ROLES for layer in layers.values()):
        raise Error("found no layer to quantize")
    selection = select(layers, rules, embeddings, format)
    if format != "fpq":
        library = find_library(model)
        config = library.get_config(model) if library else {}
        for name in library.list_rearranged(model) if library else ():
            if name in selection.choices and layers[name].role is Role.LINEAR:
                selection.leave(
                    name, "weights that Transformers splits or joins on load"
                )
        selection.groups = adapt(selection, config, format, consumer)
    wanted = len(selection.choices)
    for name, tensor in model.named_parameters():
        if is_quantized(tensor):
            selection.choices.pop(name, None)
            selection.reasons.pop(name, None)
    if wanted and not selection.choices:
        raise Error(
            "these layers are quantized already; dequantize_ gives their floats back"
        )
    return selection


def choose_linear_layers(selection: Selection) -> dict[str, Choice]:
    """Returns the choices for linear layers, by the names of those modules."""
    return {
        name.rpartition(".")[0]: choice
        for name, choice in selection.choices.items()
        if selection.layers[name].role is Role.LINEAR
    }


def report_details(selection: Selection, stacklevel: int = 3) -> None:
    """Says which of the layers that were asked for stay in floats, and why."""
    for name, detail in selection.details.items():
        text = f"{name.removesuffix('.weight')}: left in float, since {detail}"
        warnings.warn(text, Remark, stacklevel=stacklevel)


def report(selection: Selection) -> None:
    """Says what stays in floats, unless that is all as the options asked."""
    report_details(selection, stacklevel=4)
    if selection.leaves_matrices:
        warnings.warn(Remark(*selection.summarize()), stacklevel=3)


def verify_finite(name: str, w: Tensor) -> None:
    if w.is_meta:
        raise Error(f"'{name}' has no values: it is on the meta device")
    if not w.isfinite().all():
        place = (~w.isfinite()).nonzero()[0].tolist()
        raise Error(f"'{name}' holds a NaN or an infinity, at {place}")


def measure_groups(model: nn.Module, selection: Selection) -> dict[str, Array]:
    """Returns its group's largest value for each weight that shares a global scale."""
    peaks: dict[str, Array] = {}
    for group in selection.groups:
        weights = (model.get_parameter(name).detach() for name in group)
        peak = torch.stack([w.abs().amax((-2, -1)).float() for w in weights]).amax(0)
        peaks |= dict.fromkeys(group, peak.nan_to_num(1, 1).numpy(force=True))
    return peaks


def quantize_parameter(
    name: str,
    w: Tensor,
    choice: Choice,
    transposed: bool = False,
    peak: Array | None = None,
) -> Weight:
    w = w.dequantize() if isinstance(w, Weight) else w.detach()
    verify_finite(name, w)
    scheme = choice.weights.for_each_matrix() if w.ndim > 2 else choice.weights
    rule = choice.scale_rule
    scale = None if peak is None else get_shared_scale(scheme, peak, rule)
    with select_device(w.device):
        q = quantize(w.mT if transposed else w, scheme, scale_rule=rule, scale=scale)
    return Weight(q, choice.activations, w.dtype, w.device, transposed=transposed)


def install(model: nn.Module, parameters: Mapping[str, Tensor]) -> None:
    """Replaces parameters, under all the names that each has."""
    for name, owners in list_owners(model).items():
        if name in parameters:
            assign(owners, parameters[name])
    connect(model)


def round_to_nearest(model: nn.Module, selection: Selection) -> None:
    """Quantizes each chosen weight that is still in floats."""
    peaks = measure_groups(model, selection)
    # Nothing is replaced until all is quantized, so a failure leaves the model whole.
    weights = {
        name: quantize_parameter(
            name, w, choice, selection.layers[name].transposed, peaks.get(name)
        )
        for name, choice in selection.choices.items()
        if not is_quantized(w := model.get_parameter(name))
    }
    install(model, weights)


def quantize_(
    model: nn.Module,
    weights: WeightRules = None,
    activations: ActivationRules = None,
    *,
    scale_rule: str | None = None,
    include: Patterns = None,
    exclude: Patterns = None,
    embeddings: bool | None = None,
    recipe: RecipeLike = None,
    format: str = "fpq",
    consumer: str | None = None,
) -> nn.Module:
    """Quantizes the weights of a model's linear layers and MoE experts in place.

    Each layer keeps its class, and its weight becomes a `Weight`. An `fpq.Remark`
    says which weights stay in floats, and why. See docs/pytorch.md.

    Args:
        model: Any module. It is changed in place and returned.
        weights: A scheme, or None for the default that docs/accuracy.md describes. It
            may also be a dict from regular expressions to schemes. The first key that
            occurs in a layer's name decides, and the value None leaves it in floats.
        activations: A scheme or a dict of schemes for the layers' inputs. By default,
            inputs are not quantized.
        scale_rule: How the weights' scales are chosen, as in `fpq.quantize`.
        include: A regular expression or a list of names. Only the layers that match
            are quantized.
        exclude: Like `include`, for layers to leave in floats.
        embeddings: Whether to quantize embedding tables, and an LM head that is tied
            to one. With None, only the default scheme quantizes them.
        recipe: An `fpq.Recipe` or its path, instead of `weights`, `activations` and
            `scale_rule`.
        format: The format that the model will be saved in. With "compressed-tensors",
            layers and scales are chosen so that saving changes no value.
        consumer: "vllm" or "transformers", if only that loader will read the
            compressed-tensors checkpoint.

    Example:
        model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 64))
        fpq.torch.quantize_(model, "nvfp4", activations="int8")
        y = model(torch.ones(2, 64))
    """
    rules = Rules(weights, activations, scale_rule, include, exclude, recipe)
    selection = choose(model, rules, embeddings, format, consumer)
    round_to_nearest(model, selection)
    report(selection)
    return model


def dequantize_(model: nn.Module) -> nn.Module:
    """Replaces each quantized weight with a trainable parameter of its float values.

    Args:
        model: Any module. It is changed in place and returned.
    """
    verify_unsharded(model)
    floats = {
        name: nn.Parameter(w.dequantize())
        for name, w in model.named_parameters()
        if isinstance(w, Weight)
    }
    install(model, floats)
    return model
