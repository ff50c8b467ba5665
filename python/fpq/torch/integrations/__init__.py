"""Registers fpq's quantizers with Transformers and diffusers, if they are installed."""

import importlib
import importlib.util
from types import ModuleType

from torch import nn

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
    """Makes the libraries save and load each part of `model` that holds a `Weight`."""
    for module in model.modules():
        if any(isinstance(w, Weight) for w in module.parameters(recurse=False)):
            accept_parts(module)
        for library in LIBRARIES:
            if isinstance(module, library.Model) and holds_weights(module):
                library.connect(module)


def disconnect(model: nn.Module) -> None:
    """Undoes `connect`, for a model that is in floats again."""
    for module in model.modules():
        for library in LIBRARIES:
            if isinstance(module, library.Model):
                library.disconnect(module)


def holds_weights(model: nn.Module) -> bool:
    return any(isinstance(w, Weight) for w in model.parameters())
