"""Quantizes a checkpoint one tensor at a time, or converts one that is quantized."""

import argparse
from pathlib import Path

from .._native import Error
from ..checkpoint import Checkpoint, Entry, open_checkpoint, writer
from . import plan
from .text import count_bits, show_progress, spell_bytes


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
    parser.add_argument("--format", choices=writer.FORMATS, default="fpq")
    plan.add_arguments(parser)


def write(
    checkpoint: Checkpoint, entries: list[Entry], output: Path, format: str
) -> None:
    if output.resolve() in (checkpoint.path.resolve(), checkpoint.folder.resolve()) or (
        output.resolve().parent == checkpoint.path.resolve() and output.exists()
    ):
        raise Error(f"{output}: would replace its own source")
    companions = checkpoint.folder if checkpoint.config else None
    writer.write(output, show_progress(entries), format, checkpoint.config, companions)


def run(arguments: argparse.Namespace) -> None:
    checkpoint = open_checkpoint(arguments.model)
    weights = arguments.weights or (None if checkpoint.method else "mxfp4")
    entries = plan.make(
        checkpoint, weights, arguments, arguments.format, arguments.activations
    )
    write(checkpoint, entries, arguments.output, arguments.format)
    before, after = (
        sum(entry.nbytes for entry in each) for each in (checkpoint.values(), entries)
    )
    bits, count = (
        count_bits(after, sum(entry.size for entry in entries)),
        sum(bool(entry.scheme) for entry in entries),
    )
    print(
        f"{arguments.output}: {count} of {len(entries)} tensors quantized;"
        f" {spell_bytes(before)} -> {spell_bytes(after)}, {bits:.2f} bits per weight"
    )
