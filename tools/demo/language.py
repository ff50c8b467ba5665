"""A Hugging Face language model, as the demo exports and times it."""

import statistics
import timeit
from typing import Any

import torch
import transformers

from .resources import Array


class Logits(torch.nn.Module):
    """A causal language model as a function from token ids to logits."""

    def __init__(self, model: transformers.PreTrainedModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.model(tokens, use_cache=False).logits
        return logits


def load(name: str) -> Logits:
    """Loads a model by its Hugging Face name or from a folder, in f32."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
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
