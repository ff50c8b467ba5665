"""Lists schemes, bytes and true bits per weight, from the headers alone."""

import argparse
import json
from collections.abc import Sequence
from typing import Any

from ..checkpoint import Entry, open_checkpoint
from . import plan
from .text import count_bits, print_table, spell_bytes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--weights", metavar="SCHEME", help="show what this scheme would give"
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


def run(arguments: argparse.Namespace) -> None:
    checkpoint = open_checkpoint(arguments.model, download=False)
    summary = summarize(plan.make(checkpoint, arguments.weights, arguments))
    if arguments.json:
        print(json.dumps(summary, indent=2))
        return
    rows = [["Tensor", "Shape", "Scheme", "Weights", "Bytes", "Bits"]]
    for tensor in summary["tensors"]:
        shape = "x".join(map(str, tensor["shape"]))
        rows.append([tensor["name"], shape, tensor["scheme"], *spell_sums(tensor)])
    rows.append([""] * 6)
    rows += [
        ["All in", "", sums["scheme"], *spell_sums(sums)] for sums in summary["schemes"]
    ]
    print_table([*rows, ["Total", "", "", *spell_sums(summary["total"])]], texts=3)
