"""The options that choose layers and schemes, which several commands share."""

import argparse
import dataclasses

from ..checkpoint import Checkpoint, Entry
from ..checkpoint.conversion import Options
from .text import print_note


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--recipe",
        metavar="FILE",
        help="a scheme for each layer, as `fpq calibrate` writes it",
    )
    parser.add_argument(
        "--scale-rule", help="floor, ceil, rceil, even, mse or four_over_six"
    )
    parser.add_argument(
        "--include", metavar="PATTERN", help="take only the layers whose names match"
    )
    parser.add_argument(
        "--exclude", metavar="PATTERN", help="leave the layers whose names match"
    )
    add_embeddings_argument(parser)


def add_embeddings_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--embeddings",
        action=argparse.BooleanOptionalAction,
        help="take the embedding tables too, as only the default scheme does unasked",
    )


def add_scheme_arguments(parser: argparse.ArgumentParser, weights_help: str) -> None:
    parser.add_argument("--weights", metavar="SCHEME", help=weights_help)
    parser.add_argument(
        "--activations", metavar="SCHEME", help="or 'stored', for the checkpoint's own"
    )


def get_options(arguments: argparse.Namespace) -> Options:
    names = {field.name for field in dataclasses.fields(Options)}
    return Options(**{k: v for k, v in vars(arguments).items() if k in names})


def make(
    checkpoint: Checkpoint, weights: str | None, arguments: argparse.Namespace
) -> list[Entry]:
    """Returns the tensors as `fpq quantize` would write them in fpq's layout."""
    options = get_options(arguments)
    options = dataclasses.replace(options, weights=weights, activations=None)
    if not (plan := options.plan(checkpoint)):
        return list(checkpoint.values())
    for note in plan.list_notes():
        print_note(note)
    return plan.entries


def add_window_arguments(parser: argparse.ArgumentParser, tokens: int) -> None:
    parser.add_argument(
        "--tokens",
        type=int,
        default=tokens,
        help=f"how many of the text's first to take; {tokens} by default",
    )
    parser.add_argument(
        "--window", type=int, default=512, help="how many run together; 512 by default"
    )
