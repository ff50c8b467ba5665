"""What each type of KV cache costs SmolLM2 in perplexity, through `fpq export`."""

import re
from pathlib import Path

import numpy as np
import torch

import fpq
from demo.generate import SMOLLM2
from fpq import _language as language
from fpq import export

CACHES = ["f16", "int8", "e4m3", "nvfp4", "int4", "mxfp4"]
WINDOW, WINDOWS = 2048, 8


def measure(model: fpq.Checkpoint, cache: str, windows: torch.Tensor) -> float:
    """Returns the perplexity. The weights stay in floats."""
    text = export.write_module(model, WINDOW, kv_cache=cache, all_logits=True)
    prefill = fpq.compile(text, weights=model.path)["prefill"]
    state = [np.zeros(kind.shape or (), kind.dtype) for kind in prefill.arguments[2:]]
    losses = [
        torch.nn.functional.cross_entropy(prefill(tokens, 0, *state)[:-1], tokens[1:])
        for tokens in windows
    ]
    return torch.stack(losses).mean().exp().item()


def report(text: Path, only: str) -> None:
    model = fpq.open_checkpoint(SMOLLM2)
    tokens = language.load_tokenizer(model).encode(text.read_text(encoding="utf-8"))
    count = min(len(tokens) // WINDOW, WINDOWS)
    if not count:
        raise SystemExit(f"bench: the text has {len(tokens)} tokens; it needs {WINDOW}")
    windows = torch.tensor(tokens[: count * WINDOW]).view(count, WINDOW)
    exact = measure(model, "f32", windows)
    print(f"\n{count} windows of {WINDOW} tokens\n")
    print(
        f"| Cache | Bits | Perplexity | Cost |\n|---|--:|--:|--:|\n"
        f"| f32 | 32 | {exact:.3f} | |"
    )
    for cache in filter(re.compile(only).search, CACHES):
        perplexity, bits = (
            measure(model, cache, windows),
            fpq.Scheme(cache).bits_per_weight,
        )
        cost = perplexity / exact - 1
        print(f"| {cache} | {bits:g} | {perplexity:.3f} | {cost:+.2%} |", flush=True)
