"""Perplexity, and the divergence from a float model."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Quality(NamedTuple):
    perplexity: float
    #: These need a reference. The divergence is in nats for each token.
    reference_perplexity: float | None = None
    kl_divergence: float | None = None


def predict(model: Any, tokens: Tensor) -> Tensor:
    logits: Tensor = model(tokens.to(model.device), use_cache=False).logits
    return logits[:, :-1].flatten(0, 1).float().log_softmax(-1)


def evaluate(model: Any, windows: Iterable[Tensor], reference: Any = None) -> Quality:
    """Measures a language model's perplexity, and its KL divergence from another.

    Args:
        model: A causal language model from Transformers.
        windows: Tensors of token ids, each of shape [batch, tokens]. Every token but
            the first of a sequence is scored.
        reference: The model to compare with, usually the float original.

    Returns:
        A named tuple of `perplexity`, `reference_perplexity` and `kl_divergence`, in
        nats per token. The last two are None without a reference.
    """
    count, surprise, exact_surprise, divergence = 0, 0.0, 0.0, 0.0
    with torch.no_grad():
        for tokens in windows:
            actual = predict(model, tokens)
            targets = tokens[:, 1:].reshape(-1, 1).to(actual.device)
            count += len(targets)
            surprise -= actual.gather(1, targets).sum().item()
            if reference is not None:
                exact = predict(reference, tokens).to(actual.device)
                exact_surprise -= exact.gather(1, targets).sum().item()
                divergence += (exact.exp() * (exact - actual)).sum().item()
    if reference is None:
        return Quality(math.exp(surprise / count))
    return Quality(
        math.exp(surprise / count), math.exp(exact_surprise / count), divergence / count
    )
