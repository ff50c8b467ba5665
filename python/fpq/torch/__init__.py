"""Quantizes, trains, saves and loads PyTorch models that run on fpq's kernels.

Importing this module registers fpq's quantizer with Transformers and diffusers, and
moves fpq's kernels to PyTorch's threads.
"""

from typing import TYPE_CHECKING, Any

from .._errors import Error
from .._operators import ops as ops
from . import distributed, integrations, threads
from .evaluation import evaluate
from .exporting import export
from .loading import load
from .lora import add_lora_, load_lora_, merge_lora_, save_lora
from .method import Method
from .quantization import dequantize_, quantize_
from .refinement import refine_
from .saving import save
from .sensitivity import calibrate
from .training import finish_qat_, prepare_qat_, train_in_
from .weight import Weight

if TYPE_CHECKING or integrations.HAS_TRANSFORMERS:
    from .integrations.config import FpqConfig
else:

    def FpqConfig(*arguments: Any, **options: Any) -> None:
        raise Error("this needs Transformers: pip install 'fpq-mlir[torch]'")


__all__ = [
    "FpqConfig",
    "Method",
    "Weight",
    "add_lora_",
    "calibrate",
    "dequantize_",
    "distributed",
    "evaluate",
    "export",
    "finish_qat_",
    "load",
    "load_lora_",
    "merge_lora_",
    "prepare_qat_",
    "quantize_",
    "refine_",
    "save",
    "save_lora",
    "train_in_",
]

threads.share()
integrations.register()
