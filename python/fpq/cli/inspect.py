"""Lists schemes, bytes and true bits per weight, from the headers alone."""

import argparse
import json
from collections.abc import Sequence
from typing import Any

from ..checkpoint import Entry, open_checkpoint
from . import plan
from .folding import fold
from .text import count_bits, print_table, spell_bytes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--weights", metavar="SCHEME", help="show what this scheme would give"
    )
    parser.add_argument(
        "--all",
        action="store_true",
        help="give each tensor a row, and fold no repeated layers",
    )
    parser.add_argument("--json", action="store_true", help="print it for scripts")
    plan.add_arguments(parser)


def add_up(entries: Sequence[Entry]) -> dict[str, Any]:
    size, nbytes = sum(e.size for e in entries), sum(e.nbytes for e in entries)
    return {
        "weights": size,
        "bytes": nbytes,
        "bits_per_weight": count_bits(nbytes, size),
    }


def summarize(entries: Sequence[Entry]) -> dict[str, Any]:
    return {
        "tensors": [
            {"name": e.name, "shape": e.shape, "scheme": e.format} | add_up([e])
            for e in entries
        ],
        "schemes": [
            {"scheme": format} | add_up([e for e in entries if e.format == format])
            for format in sorted({e.format for e in entries})
        ],
        "total": add_up(entries),
    }


def spell_sums(sums: dict[str, Any]) -> list[str]:
    return [
        f"{sums['weights']:,}",
        spell_bytes(sums["bytes"]),
        f"{sums['bits_per_weight']:.2f}",
    ]


def spell_row(name: str, alike: Sequence[Entry]) -> list[str]:
    """The shape is that of each tensor, and the figures are sums."""
    shape = "x".join(map(str, alike[0].shape))
    return [name, shape, alike[0].format, *spell_sums(add_up(alike))]


def run(arguments: argparse.Namespace) -> None:
    checkpoint = open_checkpoint(arguments.model, download=False)
    entries = plan.make(checkpoint, arguments.weights, arguments)
    summary = summarize(entries)
    if arguments.json:
        print(json.dumps(summary, indent=2))
        return
    rows = [["Tensor", "Shape", "Scheme", "Weights", "Bytes", "Bits"]]
    if arguments.all:
        rows += [spell_row(entry.name, [entry]) for entry in entries]
    else:
        for pattern, members in fold((e.name, (e.shape, e.format)) for e in entries):
            rows.append(spell_row(pattern, [entries[i] for i in members]))
    rows.append([""] * 6)
    rows += [
        ["All in", "", sums["scheme"], *spell_sums(sums)] for sums in summary["schemes"]
    ]
    print_table([*rows, ["Total", "", "", *spell_sums(summary["total"])]], texts=3)
