"""Exports a Hugging Face language model to linalg, keeping its weights' names."""

import statistics
import timeit
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
import transformers
from torch_mlir import fx, ir
from torch_mlir.extras import fx_importer

from .resources import Array


class Logits(torch.nn.Module):
    """A causal language model as a function from token ids to logits."""

    def __init__(self, model: transformers.PreTrainedModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        # Given these, Transformers builds no mask of its own, which would take
        # ops that linalg lacks.
        length = tokens.shape[1]
        positions = torch.arange(length)
        future = positions[None, :] > positions[:, None]
        dtype = self.model.dtype
        mask = torch.where(future, torch.finfo(dtype).min, 0.0).to(dtype)
        logits: torch.Tensor = self.model(
            tokens,
            position_ids=positions[None],
            attention_mask=mask[None, None],
            use_cache=False,
        ).logits
        return logits


def load(name: str) -> Logits:
    """Loads a model by its Hugging Face name or from a folder, in f32."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.float32, attn_implementation="eager"
    )
    logits = Logits(model)
    logits.eval()
    return logits


def sample(model: Logits, length: int) -> torch.Tensor:
    """Returns a text that the model writes itself, which needs no tokenizer."""
    torch.manual_seed(0)
    start = torch.tensor([[model.model.config.bos_token_id or 0]])
    # Only the subclasses that are language models have `generate`.
    language_model: Any = model.model
    tokens: torch.Tensor = language_model.generate(
        start,
        attention_mask=torch.ones_like(start),
        do_sample=True,
        min_new_tokens=length - 1,
        max_new_tokens=length - 1,
    )
    return tokens


def run_eagerly(model: Logits, tokens: torch.Tensor) -> tuple[Array, float]:
    """Returns PyTorch's logits, and its median time in milliseconds."""
    with torch.inference_mode():
        logits = model(tokens).numpy()
        times = timeit.repeat(lambda: model(tokens), number=1, repeat=9)
    return logits, statistics.median(times) * 1e3


def export(model: Logits, tokens: torch.Tensor, path: Path) -> None:
    fpq.torch.export(model, tokens, path)
