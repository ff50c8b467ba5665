"""Writes prefill and decode as MLIR, with weights that fpq-run and fpq-compile bind."""

import argparse
import shlex
from pathlib import Path

from .._errors import Error, make_printable
from .._output import FileFormat, Outputs
from ..checkpoint import Checkpoint, conversion, open_checkpoint, writer
from ..export import needs_conversion, require_exporter, write_module
from . import plan
from .text import print_note, show_progress

# A library holds 2000 MiB of weights, and packing them may add to their size.
MAX_EMBEDDED_BYTES = 1 << 30


def add_cache_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--kv-cache",
        metavar="SCHEME",
        default="f32",
        help="how keys and values are stored: f32, f16, bf16, or a scheme such as int8",
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, required=True, help="the .mlir file"
    )
    plan.add_scheme_arguments(parser, "quantize a float checkpoint first")
    parser.add_argument(
        "--context", type=int, default=1024, help="the tokens that the cache holds"
    )
    add_cache_argument(parser)
    parser.add_argument(
        "--device-position",
        action="store_true",
        help="take the position as a tensor, so that one CUDA graph serves every token",
    )
    plan.add_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    source = open_checkpoint(arguments.model).for_transformers()
    if arguments.output.suffix != ".mlir":
        raise Error(f"{arguments.output}: the module's name must end in .mlir")
    require_exporter(source)
    entries = plan.make(source, arguments.weights, arguments)
    if arguments.activations and not any(entry.scheme for entry in entries):
        raise Error("--activations needs quantized weights; pass --weights")
    planned = Checkpoint(source.path, source.method, source.config, entries)
    activations = arguments.activations or ("stored" if arguments.recipe else None)
    module = write_module(
        planned,
        arguments.context,
        activations,
        arguments.kv_cache,
        device_position=arguments.device_position,
    )
    weights, converted = source.path, None
    with Outputs([*source.list_files(), arguments.recipe]) as outputs:
        if arguments.weights or arguments.recipe or needs_conversion(source):
            weights = arguments.output.with_suffix(".weights")
            converted = writer.Writer(outputs, weights, "fpq", source)
        file = outputs.open_file(arguments.output, FileFormat("MLIR text", ".mlir"))
        file.write_text(module)
        if converted:
            notes = conversion.write(converted, source, entries, show_progress)
    if converted:
        for note in notes + conversion.list_kept(converted):
            print_note(note)
    command = ["fpq-compile", str(arguments.output), f"--weights={weights}"]
    if sum(entry.nbytes for entry in entries) > MAX_EMBEDDED_BYTES:
        # A name in .weights might be that of a converted folder.
        command.append("--side-file=libmodel.bin")
    command += ["-o", "libmodel.so"]
    print(make_printable(f"Wrote {arguments.output}. To compile it:"))
    print(make_printable(f"  {shlex.join(command)}"))
