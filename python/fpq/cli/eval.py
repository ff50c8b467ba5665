"""Measures perplexity on a text, and the KL divergence from the float model."""

import argparse
import json
from pathlib import Path

from tqdm import tqdm

from .. import _language as language
from .._errors import Error
from ..checkpoint import open_checkpoint
from . import plan


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", type=Path, help="a file in UTF-8")
    plan.add_scheme_arguments(parser, "quantize a float checkpoint first")
    parser.add_argument(
        "--recipe", type=Path, help="as --weights, with a scheme for each layer"
    )
    parser.add_argument(
        "--reference",
        metavar="MODEL",
        help="the floats that a quantized checkpoint came from",
    )
    parser.add_argument("--json", action="store_true", help="print it for scripts")
    plan.add_window_arguments(parser, 16384)


def run(arguments: argparse.Namespace) -> None:
    language.require_torch()
    from ..torch import evaluate, quantize_

    checkpoint = open_checkpoint(arguments.model)
    quantizes = arguments.weights or arguments.recipe
    if checkpoint.method and quantizes:
        raise Error(f"{checkpoint.path}: is quantized already")
    if arguments.activations and not checkpoint.method and not quantizes:
        raise Error("--activations needs quantized weights; pass --weights")
    windows = language.read_windows(
        checkpoint, arguments.text, arguments.tokens, arguments.window
    )
    model = language.load_model(
        checkpoint.path,
        activations=arguments.activations if checkpoint.method else None,
    )
    if quantizes:
        quantize_(
            model, arguments.weights, arguments.activations, recipe=arguments.recipe
        )
    source = arguments.reference or (checkpoint.path if quantizes else None)
    reference = language.load_model(source) if source else None
    if source:
        language.verify_vocabulary(model, reference, source)
    quality = evaluate(model, tqdm(windows, unit=" windows", disable=None), reference)
    if arguments.json:
        tokens = len(windows) * arguments.window
        print(json.dumps(quality._asdict() | {"tokens": tokens}))
        return
    print(
        f"perplexity {quality.perplexity:.3f},"
        f" on {len(windows)} windows of {arguments.window} tokens"
    )
    if reference:
        print(
            f"in floats  {quality.reference_perplexity:.3f};"
            f" KL divergence {quality.kl_divergence:.4f} nats a token"
        )
