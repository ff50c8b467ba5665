"""Continues a text with a quantized model, and says how fast."""

import argparse
import sys
import time
from typing import Any

from .. import _language as language
from .._errors import Error
from ..checkpoint import open_checkpoint
from . import plan
from .text import escape_controls


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prompt", nargs="?", default="A compiler is a program that")
    plan.add_scheme_arguments(parser, "for a float checkpoint, nvfp4 by default")
    parser.add_argument("--tokens", type=int, default=64, help="the most to add")
    parser.add_argument(
        "--temperature", type=float, default=0, help="0 takes the likeliest token"
    )
    parser.add_argument(
        "--chat", action="store_true", help="ask the prompt as a question"
    )
    parser.add_argument("--device", default="cpu", help="cpu, or cuda")


def load(arguments: argparse.Namespace) -> tuple[Any, Any]:
    """Returns the model and its tokenizer."""
    import torch

    from ..torch import quantize_

    on_gpu, checkpoint = arguments.device != "cpu", open_checkpoint(arguments.model)
    if on_gpu and not (
        arguments.device.startswith("cuda") and torch.cuda.is_available()
    ):
        raise Error(f"PyTorch finds no device '{arguments.device}'")
    if checkpoint.method and arguments.weights:
        raise Error(
            f"{checkpoint.path}: is quantized already, so it takes no --weights"
        )
    if not checkpoint.method and arguments.activations == "stored":
        raise Error(f"{checkpoint.path}: stores no scheme for activations")
    tokenizer = language.load_tokenizer(checkpoint)
    # Tensor cores take no f32.
    dtype = torch.bfloat16 if on_gpu else torch.float32
    model = language.load_model(
        checkpoint.path,
        activations=arguments.activations,
        dtype=dtype,
        device=arguments.device,
    )
    if not checkpoint.method:
        quantize_(model, arguments.weights or "nvfp4", arguments.activations)
    return model, tokenizer


def run(arguments: argparse.Namespace) -> None:
    language.require_torch()
    import transformers

    if arguments.tokens < 1 or arguments.temperature < 0:
        raise Error("--tokens must be positive, and --temperature not negative")
    (model, tokenizer), text = load(arguments), arguments.prompt
    if arguments.chat:
        if not tokenizer.chat_template:
            raise Error("--chat needs a tokenizer with a chat template")
        text = tokenizer.apply_chat_template(
            [{"role": "user", "content": text}],
            tokenize=False,
            add_generation_prompt=True,
        )
    inputs = tokenizer(
        text, return_tensors="pt", add_special_tokens=not arguments.chat
    ).to(arguments.device)
    length = inputs.input_ids.shape[1]
    limit = getattr(model.config, "max_position_embeddings", sys.maxsize)
    if not 0 < length <= limit - arguments.tokens:
        raise Error(
            f"the prompt has {length} tokens; it needs one,"
            f" and with --tokens at most {limit}"
        )
    sampling: dict[str, Any] = {"do_sample": bool(arguments.temperature)}
    if arguments.temperature:
        sampling["temperature"] = arguments.temperature
    # This compiles the kernels.
    model.generate(**inputs, max_new_tokens=1)

    times: list[float] = []

    class Streamer(transformers.TextStreamer):
        def put(self, tokens: Any) -> None:
            times.append(time.perf_counter())
            super().put(tokens)  # type: ignore[no-untyped-call]

        def on_finalized_text(self, text: str, stream_end: bool = False) -> None:
            super().on_finalized_text(escape_controls(text), stream_end)

    streamer = Streamer(tokenizer, skip_prompt=arguments.chat, skip_special_tokens=True)
    model.generate(
        **inputs, max_new_tokens=arguments.tokens, streamer=streamer, **sampling
    )
    rates = [f"prompt: {length} tokens, {length / (times[1] - times[0]):.1f} a second"]
    if len(times) > 2:
        rates.append(
            f"output: {len(times) - 1} tokens,"
            f" {(len(times) - 2) / (times[-1] - times[1]):.1f} a second"
        )
    print("; ".join(rates), file=sys.stderr)
