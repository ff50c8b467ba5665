"""Quantizes a checkpoint one tensor at a time, or converts one that is quantized."""

import argparse
import dataclasses
import warnings
from pathlib import Path

from tqdm import tqdm

from .._errors import Error, Remark, make_printable
from ..checkpoint import Checkpoint, Entry
from ..checkpoint.adaptation import FORMATS
from ..checkpoint.consumers import CONSUMERS
from ..checkpoint.conversion import Options, convert
from . import language, plan
from .text import print_note, show_progress, spell_bytes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        help="a folder, or a .safetensors file",
    )
    parser.add_argument(
        "--weights", metavar="SCHEME", help="for a float checkpoint, mxfp4 by default"
    )
    parser.add_argument(
        "--activations",
        metavar="SCHEME",
        help="a scheme to note for the matmuls' inputs",
    )
    parser.add_argument("--format", choices=FORMATS, default="fpq")
    parser.add_argument(
        "--consumer",
        choices=CONSUMERS,
        help="write compressed-tensors for this loader alone, and not for both",
    )
    plan.add_arguments(parser)
    parser.add_argument(
        "--calibration",
        metavar="TEXT",
        type=Path,
        help=(
            "fit the weights to this text, in the best way known;"
            " it loads the whole model"
        ),
    )
    parser.add_argument(
        "--rank", type=int, default=0, help="with that, add a bf16 branch of this rank"
    )
    language.add_window_arguments(parser, Options.tokens)


def refine(checkpoint: Checkpoint, arguments: Options) -> list[Entry]:
    language.require_torch()
    from ..torch import checkpoints, refine_, saving

    if checkpoint.method or arguments.scale_rule or arguments.embeddings:
        raise Error(
            "--calibration takes floats, and neither --scale-rule nor --embeddings"
        )
    weights = arguments.weights or (None if arguments.recipe else "mxfp4")
    is_plain = weights and not arguments.activations and not arguments.rank
    if arguments.format != "fpq" and not is_plain:
        raise Error(
            "with --calibration, --recipe,"
            " --activations and --rank need fpq's own layout"
        )
    windows = language.read_windows(
        checkpoint, arguments.calibration, arguments.tokens, arguments.window
    )
    model = checkpoints.load(checkpoint.path)
    exclude = language.spare_tied_head(model, arguments.exclude)
    with tqdm(unit=" layers", disable=None) as bar:
        options = {
            "recipe": arguments.recipe,
            "include": arguments.include,
            "exclude": exclude,
            "rank": arguments.rank,
        }
        refine_(
            model,
            windows,
            weights,
            arguments.activations,
            progress=lambda _: bar.update(),
            **options,
        )
    # What stays in floats keeps the type that it had.
    stored = checkpoints.rename(checkpoint, model)
    return [
        entry
        if entry.scheme or entry.name not in stored
        else dataclasses.replace(stored[entry.name], name=entry.name)
        for entry in saving.list_entries(model)
    ]


def run(arguments: argparse.Namespace) -> None:
    options = plan.get_options(arguments)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", Remark)
        summary = convert(arguments.model, arguments.output, options, show_progress)
    remarks = [line for each in caught for line in str(each.message).splitlines()]
    for note in [*summary.selection.summarize(), *remarks, *summary.notes]:
        print_note(note)
    print(
        f"{make_printable(str(arguments.output))}:"
        f" {summary.quantized} of {summary.tensors} tensors quantized;"
        f" {spell_bytes(summary.bytes_before)} -> {spell_bytes(summary.bytes_after)},"
        f" {summary.bits_per_weight:.2f} bits per weight"
    )
