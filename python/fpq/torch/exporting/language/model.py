"""A checkpoint's language model, on the meta device."""

import contextlib
import functools
import inspect
import textwrap
import warnings
from collections.abc import Iterator
from typing import Any

import torch
import transformers
from torch import Tensor
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

from ...._errors import Error
from ....checkpoint import Checkpoint
from ....checkpoint.meta_model import drop_implementations, verify_depth
from ....export.errors import Unexportable
from ...loading import read_config
from .attention import IMPLEMENTATION

# The most characters that are quoted of another library's error.
MAX_CAUSE = 240


@contextlib.contextmanager
def refusing(checkpoint: Checkpoint) -> Iterator[None]:
    """A model's code may raise anything at what it does not expect."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (Error, OSError, MemoryError):
        raise
    except Exception as error:
        cause = textwrap.shorten(str(error), MAX_CAUSE) or type(error).__name__
        raise Unexportable(checkpoint, cause) from error


def find_language_class(checkpoint: Checkpoint, config: Any) -> Any:
    """Returns the class that was saved, or the one that adds a head to it."""
    name = str(next(iter(config.architectures or ()), ""))
    saved = getattr(transformers, name, None)
    if not (
        isinstance(saved, type) and issubclass(saved, transformers.PreTrainedModel)
    ):
        saved = None
    if not config.is_encoder_decoder:
        if saved and saved.can_generate():
            return saved
        is_bare = not saved or name.endswith("Model")
        causal = transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        if is_bare and type(config) in causal and getattr(config, "is_decoder", True):
            return causal[type(config)]
    raise Error(
        f"{checkpoint.path}: {name or config.model_type} is no causal language model;"
        " fpq.torch.export takes classifiers, encoders and any other model"
    )


def compute_buffers(model: Any) -> None:
    """Fills in the buffers that no checkpoint has, as `from_pretrained` does."""
    for name, buffer in list(model.named_non_persistent_buffers()):
        path, _, attribute = name.rpartition(".")
        setattr(
            model.get_submodule(path), attribute, torch.zeros_like(buffer, device="cpu")
        )
    model.initialize_weights()


def run_dynamic_rope(
    rope: Any, x: Tensor, position_ids: Tensor, layer_type: str | None = None
) -> Any:
    """Transformers branches on the length, though its formula holds on both sides."""
    kind = rope.rope_type[layer_type] if layer_type else rope.rope_type
    options = {"layer_type": layer_type} if layer_type else {}
    if "dynamic" not in kind:
        return type(rope).forward(rope, x, position_ids, **options)
    frequencies, _ = ROPE_INIT_FUNCTIONS[kind](
        rope.config, x.device, seq_len=position_ids.max() + 1, layer_type=layer_type
    )
    setattr(rope, f"{layer_type}_inv_freq" if layer_type else "inv_freq", frequencies)
    return inspect.unwrap(type(rope).forward)(rope, x, position_ids, **options)


def run_long_rope(rope: Any, *arguments: Any, **options: Any) -> Any:
    """Transformers keeps the long frequencies, which in a trace are no constants."""
    result = type(rope).forward(rope, *arguments, **options)
    for name in [name for name in vars(rope) if name.endswith("long_inv_freq")]:
        delattr(rope, name)
    return result


def choose_implementations(model: Any) -> None:
    """Any other model computes its attention in its own way, over the whole cache."""
    for part in model.modules():
        for kind, run in (("longrope", run_long_rope), ("dynamic", run_dynamic_rope)):
            if kind in str(getattr(part, "rope_type", "")):
                part.forward = functools.partial(run, part)
        if not isinstance(part, transformers.PreTrainedModel):
            continue
        is_standard = part._can_set_attn_implementation() and (
            part._supports_sdpa or part._supports_flash_attn or part._supports_flex_attn
        )
        config: Any = part.config
        config._attn_implementation_internal = (
            IMPLEMENTATION if is_standard else "eager"
        )
        config._experts_implementation_internal = "batched_mm"


def build(checkpoint: Checkpoint) -> Any:
    try:
        verify_depth(checkpoint.config, len(checkpoint))
    except Error as error:
        raise Error(f"{checkpoint.path}: {error}") from None
    config = read_config(checkpoint, drop_implementations(checkpoint.config))
    model_class = find_language_class(checkpoint, config)
    if model_class.config_class is type(config.get_text_config()):
        config = config.get_text_config()
    with refusing(checkpoint):
        with torch.device("meta"):
            model = model_class._from_config(
                config, dtype=torch.float32, attn_implementation="eager"
            )
        compute_buffers(model)
        choose_implementations(model)
    return model.eval().requires_grad_(False)
