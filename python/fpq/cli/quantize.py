"""Quantizes a checkpoint one tensor at a time, or converts one that is quantized."""

import argparse
import warnings
from pathlib import Path

from .._errors import Remark, make_printable
from ..checkpoint.adaptation import FORMATS
from ..checkpoint.consumers import CONSUMERS
from ..checkpoint.conversion import Options, convert
from . import plan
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
        "--weights",
        metavar="SCHEME",
        help="for a float checkpoint; mostly nvfp4 by default",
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
    plan.add_window_arguments(parser, Options.tokens)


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
