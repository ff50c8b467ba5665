"""A language model with a cache, as the functions `prefill` and `decode`.

Both take tokens, the first one's position, and the caches, which they update. They
return the last token's logits. `fpq.torch.exporting.language` traces the model. This
package writes what PyTorch has no ops for, and does not import it.
"""

import importlib.util
from collections.abc import Callable
from typing import Any

from .._errors import Error
from .._language import require_torch
from ..checkpoint import Checkpoint
from .cache import CacheFormat
from .errors import Unexportable
from .function import Exported, Options

__all__ = ["Unexportable", "export_model", "write_module"]

MAX_CONTEXT = 1 << 18


def require_exporter(checkpoint: Checkpoint) -> None:
    if not all(map(importlib.util.find_spec, ("torch", "transformers", "torch_mlir"))):
        raise Unexportable(
            checkpoint,
            "that needs Transformers and torch-mlir: pip install 'fpq-mlir[export]'",
        )
    require_torch()


def needs_conversion(checkpoint: Checkpoint) -> bool:
    """The tools map floats and fpq's own layout. Any other is converted to that."""
    return checkpoint.method not in (None, "fpq")


def export_model(
    checkpoint: Checkpoint,
    context: int,
    activations: str | None = None,
    kv_cache: str = "f32",
    all_logits: bool = False,
    device_position: bool = False,
    progress: Callable[[str], None] = lambda _: None,
) -> Exported:
    """Writes MLIR that names each weight as `checkpoint` does.

    With `all_logits`, `prefill` returns every token's, as a perplexity needs.
    With `device_position`, the position is a tensor, which a GPU's kernels read.
    """
    if not 1 <= context <= MAX_CONTEXT:
        raise Error(
            f"expected a context of 1 to {MAX_CONTEXT} tokens, but got {context}"
        )
    cache = CacheFormat(kv_cache)
    require_exporter(checkpoint)
    from ..torch.exporting.language import write_functions

    options = Options(context, activations, cache, all_logits, device_position)
    return write_functions(checkpoint, options, progress)


def write_module(checkpoint: Checkpoint, *arguments: Any, **options: Any) -> str:
    """Returns the text of `export_model`."""
    return export_model(checkpoint, *arguments, **options).text
