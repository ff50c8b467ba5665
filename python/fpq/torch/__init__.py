"""PyTorch models on fpq's kernels."""

from .._operators import ops as ops
from . import distributed, threads
from .checkpoints import load
from .evaluation import evaluate
from .fitting import Method
from .modules import Embedding, Experts, Linear
from .refinement import refine_
from .saving import save
from .sensitivity import calibrate
from .swap import quantize_
from .training import add_lora_, finish_qat_, prepare_qat_, train_in_
from .weight import Weight

__all__ = [
    "Embedding",
    "Experts",
    "Linear",
    "Method",
    "Weight",
    "add_lora_",
    "calibrate",
    "distributed",
    "evaluate",
    "finish_qat_",
    "load",
    "prepare_qat_",
    "quantize_",
    "refine_",
    "save",
    "train_in_",
]

threads.share()
