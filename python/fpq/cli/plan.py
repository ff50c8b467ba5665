"""What a checkpoint would hold once it is quantized, which no weight is read for."""

import argparse
import functools

import numpy as np

from .._errors import Error
from .._gain import explain_no_gain
from .._recipe import Choice
from .._rules import Rules
from .._scheme import Scheme
from .._tensor import QuantizedTensor, quantize
from .._types import F32, Array
from ..checkpoint import Checkpoint, Entry, writer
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
    parser.add_argument(
        "--embeddings", action="store_true", help="take the tables of tokens too"
    )


def find_non_finite(rows: Array) -> tuple[int, ...] | None:
    """It goes by pieces, since a mask of the whole would be half its size."""
    flat, piece = rows.reshape(-1), 1 << 20
    bits = flat.view(f"u{rows.itemsize}")
    exponent = np.array(np.inf, rows.dtype).view(bits.dtype)
    for start in range(0, flat.size, piece):
        if (found := bits[start : start + piece] & exponent == exponent).any():
            return tuple(map(int, np.unravel_index(start + found.argmax(), rows.shape)))
    return None


def quantize_entry(
    checkpoint: Checkpoint, entry: Entry, scheme: Scheme, scale_rule: str | None
) -> QuantizedTensor:
    rows = entry.read_rows()
    if place := find_non_finite(rows):
        raise Error(
            f"{checkpoint.path}: tensor '{entry.name}' holds a NaN or an infinity,"
            f" at {list(place)}"
        )
    return quantize(rows, scheme, scale_rule=scale_rule)


def plan_entry(
    checkpoint: Checkpoint, entry: Entry, choice: Choice, format: str
) -> Entry:
    encoder, shape = writer.FORMATS[format], entry.row_shape
    scheme = encoder.adapt(choice.weights, entry.dtype)
    scheme = scheme.for_each_matrix() if len(shape) > 2 else scheme
    no_gain = explain_no_gain(scheme, shape, entry.dtype.itemsize)
    if reason := no_gain or encoder.find_misfit(entry, scheme):
        print_note(f"'{entry.name}' stays as it is: {reason}")
        return entry.as_written()
    read = functools.partial(
        quantize_entry, checkpoint, entry, scheme, choice.scale_rule
    )
    return Entry(
        entry.name,
        shape,
        scheme,
        F32,
        scheme.count_bytes(shape),
        read,
        entry.transposed,
        choice.activations,
    )


def make(
    checkpoint: Checkpoint,
    weights: str | None,
    arguments: argparse.Namespace,
    format: str = "fpq",
    activations: str | None = None,
) -> list[Entry]:
    """A tensor that is quantized already is never rounded again."""
    if not weights and not arguments.recipe:
        if (
            arguments.scale_rule
            or arguments.include
            or arguments.exclude
            or arguments.embeddings
            or activations
        ):
            raise Error("these options need --weights")
        return list(checkpoint.values())
    rules = Rules(
        weights,
        activations,
        arguments.scale_rule,
        arguments.include,
        arguments.exclude,
        arguments.recipe,
    )
    layers = {
        entry.name: entry.layer
        for entry in checkpoint.values()
        if not entry.scheme
        and (
            entry.is_matmul_weight
            or (arguments.embeddings and entry.is_table and "wpe." not in entry.name)
        )
    }
    if not layers and checkpoint.method:
        raise Error(
            f"{checkpoint.path}: is quantized already;"
            " without --weights its codes are kept"
        )
    rules.verify(layers.values())
    choices = {name: rules.choose(layer) for name, layer in layers.items()}
    return [
        plan_entry(checkpoint, entry, choice, format)
        if (choice := choices.get(entry.name))
        else entry.as_written()
        for entry in checkpoint.values()
    ]
