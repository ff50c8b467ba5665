"""Quantizes a checkpoint one tensor at a time, or converts one that is quantized."""

import argparse
import dataclasses
from pathlib import Path

from tqdm import tqdm

from .._errors import Error, make_printable
from .._output import Outputs
from .._scheme import Scheme
from .._types import F32
from ..checkpoint import Checkpoint, Entry, open_checkpoint, writer
from . import language, plan
from .text import count_bits, print_note, show_progress, spell_bytes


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
    language.add_window_arguments(parser, 16384)


def write(output: writer.Writer, source: Checkpoint, entries: list[Entry]) -> None:
    """Writes `entries` with the files that `source` needs, and tells of the rest."""
    left_behind = output.copy_companions(source)
    output.write(show_progress(entries), source.config)
    if left_behind:
        print_note(f"left behind in {source.folder}: {', '.join(left_behind)}")
    decoded = [
        source[e.name].foreign for e in entries if not e.scheme and e.name in source
    ]
    if formats := sorted(set(filter(None, decoded))):
        print_note(f"tensors in {', '.join(formats)} are written as f32")


def report_kept(output: writer.Writer) -> None:
    if output.kept:
        print_note(
            f"kept your own files in {output.output.path},"
            f" in place of the source's: {', '.join(output.kept)}"
        )


def refine(checkpoint: Checkpoint, arguments: argparse.Namespace) -> list[Entry]:
    language.require_torch()
    from ..torch import checkpoints, refine_, saving

    if checkpoint.method or arguments.scale_rule or arguments.embeddings:
        raise Error(
            "--calibration takes floats, and neither --scale-rule nor --embeddings"
        )
    weights = arguments.weights or (None if arguments.recipe else "mxfp4")
    if arguments.format != "fpq":
        if not weights or arguments.activations or arguments.rank:
            raise Error(
                "with --calibration, --recipe,"
                " --activations and --rank need fpq's own layout"
            )
        weights = writer.FORMATS[arguments.format].adapt(Scheme(weights), F32)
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


def list_entries(checkpoint: Checkpoint, arguments: argparse.Namespace) -> list[Entry]:
    if arguments.calibration:
        return refine(checkpoint, arguments)
    if arguments.rank:
        raise Error("--rank needs --calibration")
    weights = arguments.weights or (
        None if checkpoint.method or arguments.recipe else "mxfp4"
    )
    return plan.make(
        checkpoint, weights, arguments, arguments.format, arguments.activations
    )


def run(arguments: argparse.Namespace) -> None:
    checkpoint = open_checkpoint(arguments.model)
    inputs = [*checkpoint.list_files(), arguments.recipe, arguments.calibration]
    with Outputs(inputs) as outputs:
        output = writer.Writer(outputs, arguments.output, arguments.format, checkpoint)
        entries = list_entries(checkpoint, arguments)
        before = sum(path.stat().st_size for path in checkpoint.weight_files)
        write(output, checkpoint, entries)
    report_kept(output)
    size = sum(entry.size for entry in checkpoint.values())
    count = sum(bool(entry.scheme) for entry in entries)
    print(
        f"{make_printable(str(arguments.output))}:"
        f" {count} of {len(entries)} tensors quantized;"
        f" {spell_bytes(before)} -> {spell_bytes(output.file_bytes)},"
        f" {count_bits(output.tensor_bytes, size):.2f} bits per weight"
    )
