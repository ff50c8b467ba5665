"""Writes the recipe that loses the least within a budget of bits."""

import argparse
import collections
from pathlib import Path

from tqdm import tqdm

from .. import _language as language
from .._calibration import SCHEMES, mix
from .._errors import Error, make_printable
from .._output import FileFormat, Outputs
from .._recipe import Recipe
from .._scheme import Scheme
from ..checkpoint import Checkpoint, open_checkpoint
from . import plan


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
    plan.add_window_arguments(parser, 4096)


def choose_recipe(checkpoint: Checkpoint, arguments: argparse.Namespace) -> Recipe:
    from ..torch import calibrate

    schemes = arguments.weights or SCHEMES
    fewest = min(Scheme(name).bits_per_weight for name in schemes)
    if arguments.bits is not None and not arguments.bits >= fewest:
        raise Error(f"{arguments.bits} bits are too few; these schemes need {fewest}")
    windows = language.read_windows(
        checkpoint, arguments.text, arguments.tokens, arguments.window
    )
    model = language.load_model(checkpoint.path).requires_grad_(False)
    samples = tqdm(windows, unit=" windows", disable=None)
    layers = calibrate(model, samples, schemes, exclude=arguments.exclude)
    return mix(layers, arguments.bits, arguments.activations)


def run(arguments: argparse.Namespace) -> None:
    language.require_torch()
    checkpoint = open_checkpoint(arguments.model)
    if checkpoint.method:
        raise Error(f"{checkpoint.path}: is quantized already")
    with Outputs([*checkpoint.list_files(), arguments.text]) as outputs:
        file = outputs.open_file(arguments.output, FileFormat("JSON", ".json .txt"))
        recipe = choose_recipe(checkpoint, arguments)
        file.write_text(str(recipe))
    counts = collections.Counter(choice.weights for choice in recipe.layers.values())
    print(
        make_printable(f"{arguments.output}:"),
        ", ".join(f"{n} layers in {scheme}" for scheme, n in counts.most_common()),
    )
