"""Writes the recipe that loses the least within a budget of bits."""

import argparse
import collections
from pathlib import Path

from tqdm import tqdm

from .._calibration import SCHEMES, mix
from .._native import Error
from .._scheme import Scheme
from ..checkpoint import open_checkpoint
from . import language
from .text import verify_not_source, write_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "text", type=Path, help="a file in UTF-8, like what the model will see"
    )
    parser.add_argument("-o", "--output", type=Path, default=Path("recipe.json"))
    parser.add_argument(
        "--bits",
        type=float,
        help="for each weight of the linear layers; by default, the fewest",
    )
    parser.add_argument(
        "--weights",
        metavar="SCHEME",
        action="append",
        help=f"may repeat; {', '.join(SCHEMES)} by default",
    )
    parser.add_argument(
        "--activations",
        metavar="SCHEME",
        help="it gets static scales, if it has any for a whole tensor",
    )
    parser.add_argument(
        "--exclude", metavar="PATTERN", help="leave the layers whose names match"
    )
    language.add_window_arguments(parser, 4096)


def run(arguments: argparse.Namespace) -> None:
    language.require_torch()
    from ..torch import calibrate, load

    checkpoint, schemes = open_checkpoint(arguments.model), arguments.weights or SCHEMES
    if checkpoint.method:
        raise Error(f"{checkpoint.path}: is quantized already")
    verify_not_source(arguments.output, checkpoint)
    fewest = min(Scheme(name).bits_per_weight for name in schemes)
    if arguments.bits is not None and not arguments.bits >= fewest:
        raise Error(f"{arguments.bits} bits are too few; these schemes need {fewest}")
    windows = language.read_windows(
        checkpoint, arguments.text, arguments.tokens, arguments.window
    )
    model = load(checkpoint.path).requires_grad_(False)
    exclude = language.spare_tied_head(model, arguments.exclude)
    layers = calibrate(
        model, tqdm(windows, unit=" windows", disable=None), schemes, exclude=exclude
    )
    recipe = mix(layers, arguments.bits, arguments.activations)
    write_text(arguments.output, str(recipe))
    counts = collections.Counter(choice.weights for choice in recipe.layers.values())
    print(
        f"{arguments.output}:",
        ", ".join(f"{n} layers in {scheme}" for scheme, n in counts.most_common()),
    )
