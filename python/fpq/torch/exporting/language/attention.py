"""Attention as one op, by way of Transformers' registries."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import eager_mask

IMPLEMENTATION = "fpq_export"
# How many rows of a mask are read: at each end, and spread between.
SAMPLED_ROWS = 32


@torch.library.custom_op("fpq_export::attend", mutates_args=())
def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    sinks: Tensor | None,
    scale: float,
    soft_cap: float | None,
    is_causal: bool,
    window: int | None,
    label: str,
) -> Tensor:
    """`fpq.attention` over the tokens that are in the cache. It is only traced."""
    raise NotImplementedError


@attend.register_fake
def _(query: Tensor, key: Tensor, value: Tensor, *_: Any) -> Tensor:
    return query.new_empty(*query.shape[:-1], value.shape[-1])


class Band(NamedTuple):
    """A causal mask."""

    window: int | None


def find_band(is_visible: Callable[..., Tensor], context: int) -> Band | None:
    with _disable_current_modes():
        ends = torch.arange(min(SAMPLED_ROWS, context))
        spread = torch.linspace(0, context - 1, SAMPLED_ROWS).long()
        queries = torch.cat([ends, spread, context - 1 - ends])[:, None]
        keys, zero = torch.arange(context)[None], torch.zeros(1, 1, dtype=torch.long)
        visible = is_visible(zero, zero, queries, keys)
        # It has read a tensor of the trace, so it may depend on anything.
        if type(visible) is not Tensor:
            return None
        visible = visible.expand(len(queries), context)
        width = int(visible.sum(1).max())
        if not torch.equal(visible, (keys <= queries) & (keys > queries - width)):
            return None
    return Band(width if width < context else None)


def make_mask(**options: Any) -> Tensor:
    """Returns the usual mask, marked if `fpq.attention` has a clause for it."""
    options["allow_is_bidirectional_skip"] = False
    mask: Any = eager_mask(**options)
    if not options.get("use_vmap"):
        mask.fpq_band = find_band(options["mask_function"], options["kv_length"])
    return mask  # type: ignore[no-any-return]


def run_attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    position_bias: Tensor | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    band = getattr(attention_mask, "fpq_band", None)
    if attention_mask is None and getattr(module, "is_causal", True):
        band = Band(None)
    mask = position_bias
    if not band and attention_mask is not None:
        mask = attention_mask if mask is None else mask + attention_mask
    mixed = attend(
        query,
        key,
        value,
        mask,
        s_aux,
        query.shape[-1] ** -0.5 if scaling is None else scaling,
        softcap,
        band is not None,
        band and band.window,
        f"layers.{getattr(module, 'layer_idx', None)}.attention",
    )
    return mixed.transpose(1, 2).contiguous(), None


AttentionInterface.register(IMPLEMENTATION, run_attention)
AttentionMaskInterface.register(IMPLEMENTATION, make_mask)
