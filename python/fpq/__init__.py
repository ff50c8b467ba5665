"""Quantizes arrays and checkpoints, and compiles and runs MLIR modules."""

import importlib
from types import ModuleType

from ._activations import Activations
from ._arrays import DeviceArray, to_device
from ._calibration import Sensitivity, calibrate, mix
from ._errors import Error, Remark
from ._kernels import matmul
from ._module import Module, compile, optimize, set_threads
from ._recipe import Recipe
from ._scheme import Scheme
from ._tensor import QuantizedTensor, quantize
from .checkpoint import Checkpoint, load, open_checkpoint, save
from .checkpoint.conversion import quantize_checkpoint

__all__ = [
    "Activations",
    "Checkpoint",
    "DeviceArray",
    "Error",
    "Module",
    "QuantizedTensor",
    "Recipe",
    "Remark",
    "Scheme",
    "Sensitivity",
    "calibrate",
    "compile",
    "load",
    "matmul",
    "mix",
    "open_checkpoint",
    "optimize",
    "quantize",
    "quantize_checkpoint",
    "save",
    "set_threads",
    "to_device",
]


def __getattr__(name: str) -> ModuleType:
    """Imports PyTorch only for those who use it."""
    if name != "torch":
        raise AttributeError(f"module 'fpq' has no attribute '{name}'")
    return importlib.import_module("fpq.torch")
