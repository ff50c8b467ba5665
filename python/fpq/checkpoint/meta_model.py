"""Builds a model on the meta device, and finds a checkpoint's tensors in it.

It imports PyTorch, so `structure.describe` may run it in a child process.
"""

import dataclasses
import json
import re
import sys
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import nn

from .._errors import Error
from .._layers import Role
from .._types import Shape
from ..torch.layers import find_layers, list_owners
from .structure import PROJECTIONS, Place

DEPTH = re.compile(r"(layers?|depth|blocks)$")


def verify_depth(config: Mapping[str, Any], tensors: int) -> None:
    """Limits the layers, each of which costs time even on the meta device."""
    for key, value in config.items():
        if isinstance(value, dict):
            verify_depth(value, tensors)
        elif isinstance(value, int) and DEPTH.search(key) and value > tensors + 1000:
            raise Error(f"its {key} is {value}, but there are {tensors} tensors")


def drop_implementations(config: Mapping[str, Any]) -> dict[str, Any]:
    """Drops the fields that may name code on the hub."""
    return {
        key: drop_implementations(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if "_implementation" not in str(key) and key != "auto_map"
    }


def get_class(library: Any, name: str, base: type) -> Any:
    found = getattr(library, name, None)
    if not isinstance(found, type) or not issubclass(found, base):
        raise Error(f"{library.__name__} has no model {name}")
    return found


def build(config: dict[str, Any]) -> Any:
    if not config.get("architectures"):
        import diffusers

        model_class = get_class(diffusers, config["_class_name"], diffusers.ModelMixin)
        with torch.device("meta"):
            return model_class.from_config(config)
    import transformers

    name = config["architectures"][0]
    model_class = get_class(transformers, name, transformers.PreTrainedModel)
    config_class = transformers.CONFIG_MAPPING[config["model_type"]]
    with torch.device("meta"):
        return model_class(config_class.from_dict(config))


def list_head_modules(model: Any) -> set[nn.Module]:
    """Returns the modules that come after the base model's last layer."""
    if not hasattr(model, "base_model_prefix"):
        return set()
    heads = {*model.modules()} - {*model.base_model.modules()}
    for name, module in model.named_modules():
        if name.endswith("pooler") or module is model.get_output_embeddings():
            heads.update(module.modules())
    return heads


def list_tower_modules(model: Any) -> set[nn.Module]:
    """Returns what a multimodal generator has beside its language model."""
    if not hasattr(model, "generate"):
        return set()
    text_config = model.config.get_text_config()
    if type(text_config) is type(model.config):
        return set()
    language_models = (
        module
        for module in model.modules()
        if getattr(module, "config", None) is text_config
    )
    inside = {each for module in language_models for each in module.modules()}
    return {*model.modules()} - inside if inside else set()


def list_initialized_linears(model: Any) -> set[nn.Module]:
    """Returns the linear layers that `_init_weights` cannot do without a `weight` of.

    It runs after every load, when a packed layer has only a `weight_packed`.
    """
    linears = (each for each in model.modules() if isinstance(each, nn.Linear))
    absent = {linear: linear._parameters.pop("weight", None) for linear in linears}
    needed: set[nn.Module] = set()

    def visit(module: Any, initialize: Callable[[nn.Module], None]) -> None:
        if hasattr(module, "base_model_prefix"):
            initialize = module._init_weights
        for child in module.children():
            visit(child, initialize)
        while True:
            try:
                return initialize(module)
            except AttributeError as error:
                linear: Any = error.obj
                if not isinstance(linear, nn.Linear) or linear in needed:
                    raise
                linear._parameters["weight"] = absent[linear]
                needed.add(linear)

    with torch.no_grad(), torch.device("meta"):
        visit(model, lambda _: None)
    for linear, weight in absent.items():
        linear._parameters["weight"] = weight
    return needed


class Locator:
    """Follows Transformers' conversions from a checkpoint's names to the model's."""

    def __init__(self, model: Any) -> None:
        self.model, self.state = model, model.state_dict()
        self.layers = find_layers(model)
        self.owners = {
            owner.name: owners
            for owners in list_owners(model).values()
            for owner in owners
        }
        self.heads, self.towers = list_head_modules(model), list_tower_modules(model)
        self.initialized = list_initialized_linears(model)
        self.names = None
        if hasattr(model, "base_model_prefix"):
            from transformers.conversion_mapping import get_model_conversion_mapping

            from ..torch.integrations.conversions import Names

            self.names = Names(model, get_model_conversion_mapping(model))

    def rename(self, name: str) -> tuple[str, list[Any]]:
        """Returns a tensor's name in the model, and the operations on the way."""
        if not self.names:
            return name, []
        key, pattern = self.names.resolve(name)
        converters = self.names.converters
        used = (c.operations for c in converters if pattern in c.source_patterns)
        return key, next(used, [])

    def find_projections(self, name: str, key: str) -> list[str]:
        """Returns the names under which Transformers would stack these experts."""
        stack, _, attribute = name.rpartition(".")
        for names in PROJECTIONS.get(attribute, []):
            if all(self.rename(f"{stack}.0.{n}.weight")[0] == key for n in names):
                return list(names)
        return []

    def renames_scales(self, name: str, key: str) -> bool:
        """A renaming that spells out `.weight` would leave the scales behind."""
        if not name.endswith(".weight"):
            return False
        renamed, _ = self.rename(f"{name}_scale")
        prefix = f"{getattr(self.model, 'base_model_prefix', '')}."
        return renamed.removeprefix(prefix) == f"{key}_scale".removeprefix(prefix)

    def locate(self, name: str, shape: Shape) -> Place | None:
        key, operations = self.rename(name)
        if key not in self.state:
            return None
        held = tuple(self.state[key].shape)
        if not operations and len(shape) > 1 and shape != held:
            raise Error(f"its '{key}' has the shape {held}, and not {shape}")
        own_name, owners = name.removesuffix(".weight"), self.owners.get(key)
        if not owners or not (layer := self.layers.get(owners[0].name)):
            return Place(Role.OTHER if len(shape) > 1 else Role.VECTOR, [own_name], key)

        swaps = any(
            type(step).__name__ == "Transpose"
            and not (step.check_dims and shape == held)
            for step in operations
        )
        module = owners[0].module
        place = Place(
            layer.role,
            list(dict.fromkeys([*layer.names, own_name])),
            owners[0].name,
            [owner.prefix for owner in owners],
            transposed=layer.transposed != swaps,
            is_converted=bool(operations) and name.endswith(".weight"),
            needs_weight=module in self.initialized,
            is_head=module in self.heads,
            is_tower=module in self.towers,
        )
        if layer.role not in (Role.LINEAR, Role.EXPERTS):
            return place
        # Blocks run along rows, so a conversion must keep those whole.
        if len(shape) < 2 or shape[-2 if place.transposed else -1] != layer.shape[-1]:
            place.role = Role.OTHER
        elif layer.role is Role.LINEAR:
            is_linear = isinstance(module, nn.Linear) and len(owners) == 1
            place.is_plain = (
                is_linear and not operations and self.renames_scales(name, key)
            )
        elif len(shape) == 2:
            place.is_plain = place.is_converted
        else:
            place.projections = self.find_projections(name, key)
        return place


def describe(config: dict[str, Any], shapes: Mapping[str, Shape]) -> dict[str, Any]:
    verify_depth(config, len(shapes))
    model = build(drop_implementations(config))
    locator = Locator(model)
    found = {name: locator.locate(name, tuple(shapes[name])) for name in shapes}
    places = {name: place for name, place in found.items() if place}

    # A checkpoint may lack a head, or hold three layers in one tensor.
    wanted = {k for k, layer in locator.layers.items() if layer.role is Role.LINEAR}
    filled = wanted & {place.parameter for place in places.values()}
    if 3 * len(filled) < len(wanted):
        raise Error(f"the checkpoint has no tensor for its '{min(wanted - filled)}'")
    modules = model.named_modules(remove_duplicate=False)
    return {
        "places": {
            name: dataclasses.asdict(place) | {"role": place.role.name}
            for name, place in places.items()
        },
        "linears": [name for name, each in modules if isinstance(each, nn.Linear)],
    }


def decode_float(fields: dict[str, Any]) -> Any:
    """Transformers spells the floats that JSON lacks as `{"__float__": "NaN"}`."""
    return float(fields["__float__"]) if fields.keys() == {"__float__"} else fields


def answer(request: str) -> str:
    """Takes and returns JSON. A model that cannot be asked gives a `doubt`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            fields = json.loads(request, object_hook=decode_float)
            return json.dumps(describe(**fields))
    # A model's constructor may raise anything at a configuration that it dislikes.
    except Exception as error:
        return json.dumps({"doubt": f"the configuration's model does not fit: {error}"})


if __name__ == "__main__":
    print(f"\n{answer(sys.stdin.read())}")
