"""PyTorch models on fpq's kernels."""

from . import threads
from .checkpoints import load, save
from .modules import Embedding, Experts, Linear
from .swap import quantize_
from .weight import Weight

__all__ = ["Embedding", "Experts", "Linear", "Weight", "load", "quantize_", "save"]

threads.share()
