"""Registers fpq's quantizers with Transformers and diffusers, if they are installed."""

import importlib
import importlib.util
from types import ModuleType

from torch import nn

from ..adapters import list_adapters
from ..state import accept_parts
from ..weight import Weight

# diffusers' quantizer shares its configuration class with Transformers'.
HAS_TRANSFORMERS = importlib.util.find_spec("transformers") is not None
LIBRARIES: list[ModuleType] = []


def register() -> None:
    for name in ("transformers", "diffusers") if HAS_TRANSFORMERS else ():
        if importlib.util.find_spec(name):
            LIBRARIES.append(importlib.import_module(f".{name}", __name__))


def find_library(model: nn.Module) -> ModuleType | None:
    return next((each for each in LIBRARIES if isinstance(model, each.Model)), None)


def connect(model: nn.Module) -> None:
    """Gives fpq's quantizer to just those parts of `model` that need it to be saved."""
    for module in model.modules():
        if any(isinstance(w, Weight) for w in module.parameters(recurse=False)):
            accept_parts(module)
        if library := find_library(module):
            (library.connect if holds_weights(module) else library.disconnect)(module)


def holds_weights(model: nn.Module) -> bool:
    """Returns whether it has what only fpq's quantizer loads: weights or adapters."""
    has_weights = any(isinstance(w, Weight) for w in model.parameters())
    return has_weights or bool(list_adapters(model))
