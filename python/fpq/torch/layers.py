"""Asks a model what each of its parameters is. It may be on the meta device."""

import collections
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from torch import Tensor, nn

from .._layers import Layer, Role
from .._types import swap_matrix

# Transformers has no base class for either, but names their classes alike.
ROUTER_CLASS = re.compile(r"(Router|Gating|Mo[eE]\w*Gate)$")
EXPERTS_CLASS = re.compile(r"Experts$")


class Owner(NamedTuple):
    """One of the places where a model holds a parameter."""

    prefix: str
    module: nn.Module
    attribute: str

    @property
    def name(self) -> str:
        return f"{self.prefix}.{self.attribute}".lstrip(".")

    @property
    def tensor(self) -> Tensor:
        tensor: Tensor = getattr(self.module, self.attribute)
        return tensor


def assign(owners: list[Owner], tensor: Tensor) -> None:
    """Replaces a parameter in each of the places that hold it."""
    for owner in owners:
        setattr(owner.module, owner.attribute, tensor)


def list_owners(model: nn.Module) -> dict[str, list[Owner]]:
    """Returns the places of each parameter, under the first of its names."""
    groups = collections.defaultdict(list)
    for prefix, module in model.named_modules(remove_duplicate=False):
        for attribute, tensor in module.named_parameters("", False, False):
            groups[id(tensor)].append(Owner(prefix, module, attribute))
    return {owners[0].name: owners for owners in groups.values()}


def is_conv1d(module: nn.Module) -> bool:
    """Returns whether it is GPT-2's linear layer, whose weight is [K, N]."""
    return type(module).__name__ == "Conv1D" and hasattr(module, "nf")


def is_called(model: nn.Module, owner: Owner) -> bool:
    """Returns False for a layer whose parent multiplies by its weight directly."""
    path, _, name = owner.prefix.rpartition(".")
    parent = model.get_submodule(path)
    is_mamba = name == "dt_proj" and hasattr(parent, "A_log")
    return not is_mamba and not isinstance(parent, nn.MultiheadAttention)


def get_rows(layer: Any) -> Tensor:
    """Returns a linear layer's weight as [N, K]."""
    weight: Tensor = layer.weight
    return weight.T if is_conv1d(layer) else weight


def is_transposed(owner: Owner) -> bool:
    module: Any = owner.module
    if owner.tensor.ndim != 3 or not EXPERTS_CLASS.search(type(module).__name__):
        return is_conv1d(module) and owner.attribute == "weight"
    # Llama 4 multiplies by its experts with `bmm`, and does not declare that.
    return bool(getattr(module, "is_transposed", hasattr(module, "expert_dim")))


def list_adapter_modules(module: nn.Module) -> Iterator[nn.Module]:
    """PEFT's layers name the children that hold their adapters."""
    for name in getattr(module, "adapter_layer_names", ()):
        if isinstance(child := getattr(module, name, None), nn.Module):
            yield from child.modules()


def list_router_modules(module: nn.Module) -> Iterator[nn.Module]:
    """A router has a class of its own, or is a linear layer beside its experts."""
    children = dict(module.named_children())
    experts = children.get("experts")
    if experts is None:
        if ROUTER_CLASS.search(type(module).__name__):
            yield from module.modules()
        return
    for child in children.values():
        # PEFT may have wrapped it.
        linear = getattr(child, "base_layer", child)
        if isinstance(linear, nn.Linear) and linear.out_features in (
            1,  # The gate of a shared expert.
            getattr(experts, "num_experts", None) or len([*experts.children()]),
        ):
            yield linear


def list_token_tables(model: nn.Module) -> set[nn.Module]:
    """Leaves out tables of positions and the like, if the model can tell them."""
    tables = {module for module in model.modules() if isinstance(module, nn.Embedding)}
    sizes = {
        size
        for module in model.modules()
        if hasattr(module, "get_input_embeddings")
        for key, size in vars(getattr(module, "config", module)).items()
        if "vocab_size" in key and key != "type_vocab_size" and isinstance(size, int)
    }
    if not any(hasattr(module, "get_input_embeddings") for module in model.modules()):
        sizes = {table.num_embeddings for table in tables}
    # `max_norm` writes to the table as it is read.
    return {t for t in tables if t.num_embeddings in sizes and t.max_norm is None}


def find_layers(model: nn.Module) -> dict[str, Layer]:
    """Describes each float parameter, under the first of its names."""
    modules, tables = list(model.modules()), list_token_tables(model)
    adapters = {each for module in modules for each in list_adapter_modules(module)}
    routers = {each for module in modules for each in list_router_modules(module)}

    def get_role(owner: Owner) -> Role:
        module, rank = owner.module, owner.tensor.ndim
        if rank < 2 or owner.attribute.endswith("bias"):
            return Role.VECTOR
        if module in adapters:
            return Role.ADAPTER
        if module in routers:
            return Role.ROUTER
        if rank == 3 and EXPERTS_CLASS.search(type(module).__name__):
            return Role.EXPERTS
        if rank != 2 or owner.attribute != "weight":
            return Role.OTHER
        if isinstance(module, nn.Linear) or is_conv1d(module):
            return Role.LINEAR
        return Role.EMBEDDING if module in tables else Role.OTHER

    def describe(owners: list[Owner]) -> Layer:
        owners = sorted(owners, key=lambda owner: get_role(owner) is not Role.LINEAR)
        roles, tensor = {*map(get_role, owners)}, owners[0].tensor
        orientations = {*map(is_transposed, owners)}
        if roles == {Role.LINEAR, Role.EMBEDDING}:
            roles = {Role.TIED_HEAD}
        role = roles.pop() if len(roles) == len(orientations) == 1 else Role.OTHER
        # Patterns need not know that PEFT has wrapped a layer.
        spellings = [owner.prefix for owner in owners]
        spellings += [owner.name for owner in owners if owner.attribute != "weight"]
        names = (name.replace(".base_layer", "") for name in spellings)
        transposed = orientations == {True}
        shape = swap_matrix(tensor.shape) if transposed else tuple(tensor.shape)
        return Layer(tuple(names), role, shape, tensor.dtype.itemsize, transposed)

    return {
        name: describe(owners)
        for name, owners in list_owners(model).items()
        if owners[0].tensor.is_floating_point()
    }
