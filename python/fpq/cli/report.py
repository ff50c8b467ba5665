"""Writes a page of what a model loses on a text, and each layer's size and error."""

import argparse
import dataclasses
import functools
import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from .._bits import pack_codes
from .._errors import Error, make_printable
from .._output import FileFormat, Outputs
from .._rules import DEFAULT, is_default
from .._scheme import Scheme
from .._tensor import QuantizedTensor, quantize
from .._types import BYTE, F32, Array
from ..checkpoint import Checkpoint, Entry, open_checkpoint
from ..checkpoint.entries import ADDITIONS, BRANCH
from . import page, plan, quality
from .inspect import add_up
from .text import print_table, show_progress

# Weights may lie past the end of a grid, and are then clipped.
EDGES = np.linspace(-1.4, 1.4, 141)
SAMPLES = 1 << 16
PAGE = FileFormat("a web page, without --json", ".html .htm")
FIGURES = FileFormat("JSON", ".json .txt")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        help="by default report.html, or with --json the terminal",
    )
    parser.add_argument(
        "--weights",
        metavar="SCHEME",
        action="append",
        help="may repeat; for floats, mxfp4, nvfp4 and nf4 by default",
    )
    parser.add_argument(
        "--reference",
        metavar="MODEL",
        help="the floats that a quantized checkpoint came from",
    )
    parser.add_argument(
        "--json", action="store_true", help="write the figures for scripts"
    )
    parser.add_argument(
        "--text",
        type=Path,
        help="a file in UTF-8, to measure perplexity and KL divergence on",
    )
    parser.add_argument(
        "--activations",
        metavar="SCHEME",
        help="with that, the matmuls' inputs; 'stored' is the checkpoint's own",
    )
    plan.add_window_arguments(parser, 16384)
    plan.add_arguments(parser)


def with_code(q: QuantizedTensor, codes: Any) -> Array:
    """Returns what `codes` would decode to under the scales of `q`."""
    codes = np.broadcast_to(codes, (*np.shape(codes)[:-1], q.shape[-1])).astype(BYTE)
    rows = pack_codes(codes, q.scheme.element_bits, q.parts[0].shape[-1])
    parts = [np.broadcast_to(rows, q.parts[0].shape), *q.parts[1:]]
    values: Array = QuantizedTensor(q.scheme, q.shape, parts).dequantize()
    return values


@functools.cache
def get_grid(scheme: Scheme) -> Array:
    """Returns each code's value, with the finite ones between -1 and 1."""
    count = 2**scheme.element_bits
    shape = (1,) * (len(scheme.block) - 2) + (count, 1)
    ones = quantize(np.ones(shape, F32), scheme)
    values = with_code(ones, np.arange(count)[:, None]).reshape(-1)
    values[~np.isfinite(values)] = np.nan
    grid: Array = values / np.nanmax(abs(values))
    return 2 * grid - 1 if scheme.has_zero_points or scheme.has_offsets else grid


def count_over_grid(q: QuantizedTensor, w: Array) -> Array:
    """Returns a histogram of a sample of `w`, in units of its blocks' scales."""
    if q.order is not None:
        w = np.take_along_axis(w, q.order[..., None, :], -1)
    grid = get_grid(q.scheme)
    sample = np.random.default_rng(0).integers(0, q.size, SAMPLES)
    codes = int(np.nanargmin(grid)), int(np.nanargmax(grid))
    low, high = (with_code(q, [code]).reshape(-1)[sample] for code in codes)
    with np.errstate(all="ignore"):
        shares = (w.reshape(-1)[sample].astype(F32) - low) / (high - low)
    least, most = grid[codes[0]], grid[codes[1]]
    units = least + shares[np.isfinite(shares)] * (most - least)
    counts: Array = np.histogram(units, EDGES)[0] * (q.size / SAMPLES)
    return counts


def sum_squares(x: Array) -> float:
    return float(np.einsum("i,i", x.reshape(-1), x.reshape(-1), dtype=np.float64))


def describe_error(signal: float, noise: float) -> dict[str, float | None]:
    if not signal or not math.isfinite(noise):
        return {"relative_rms": None, "snr_db": None}
    return {
        "relative_rms": math.sqrt(noise / signal),
        "snr_db": 10 * math.log10(signal / noise) if noise else None,
    }


@dataclasses.dataclass
class Study:
    """One way to store the model."""

    name: str
    entries: list[Entry]
    reference: Checkpoint | None
    #: Whether these are a quantized checkpoint's own tensors.
    is_stored: bool = False

    @functools.cached_property
    def names(self) -> set[str]:
        return {entry.name for entry in self.entries}

    def is_partial(self, entry: Entry) -> bool:
        """Whether a tensor is rotated, or has a smoothing or a branch beside it."""
        return entry.hadamard > 1 or any(
            entry.layer + a in self.names for a in ADDITIONS
        )

    def read_reference(self, entry: Entry) -> Array | None:
        if not self.reference:
            return None
        if floats := self.reference.get(entry.name):
            # Only the model may have known which way its rows run.
            floats = dataclasses.replace(floats, transposed=entry.transposed)
        if not floats or floats.row_shape != entry.shape:
            raise Error(
                f"{self.reference.path}:"
                f" has no tensor '{entry.name}' of the shape {entry.shape}"
            )
        return None if self.is_partial(entry) else floats.read_rows().astype(F32)

    def verify_whole(self) -> None:
        """Refuses a model that only a text can compare with its reference."""
        for entry in self.entries if self.reference else ():
            if entry.scheme and self.is_partial(entry):
                raise Error(
                    f"tensor '{entry.name}' is not the whole of its layer;"
                    " measure such a model with --text, or with `fpq eval`"
                )

    def measure(self) -> dict[str, Any]:
        layers, totals = [], np.zeros(2)
        counts: dict[Scheme, Array] = {}
        quantized = (e for e in self.entries if e.scheme and e.size)
        weights = [e for e in quantized if not e.name.endswith(BRANCH)]
        for entry in show_progress(weights):
            q, w = entry.read(), self.read_reference(entry)
            decoded = q.dequantize()
            if q.scheme.element_bits <= 8:
                histogram = count_over_grid(q, decoded if w is None else w)
                counts[q.scheme] = counts.get(q.scheme, 0) + histogram
            # If one tensor's error is unknown, then so is the total.
            sums = 0.0, math.nan
            if w is not None:
                sums = sum_squares(w), sum_squares(decoded - w)
            totals += sums
            layers.append(
                {"name": entry.name, "shape": entry.shape, "scheme": entry.format}
                | add_up([entry])
                | describe_error(*sums)
            )
        grids = [
            {
                "scheme": str(scheme),
                "values": np.unique(
                    get_grid(scheme)[~np.isnan(get_grid(scheme))]
                ).tolist(),
                "edges": EDGES.round(2).tolist(),
                "counts": histogram.round().tolist(),
            }
            for scheme, histogram in counts.items()
        ]
        return {
            "name": self.name,
            "total": add_up(self.entries) | describe_error(*totals),
            "layers": layers,
            "grids": grids,
        }


def list_studies(
    checkpoint: Checkpoint, reference: Checkpoint | None, arguments: argparse.Namespace
) -> list[Study]:
    if checkpoint.method and not arguments.weights and not arguments.recipe:
        entries = plan.make(checkpoint, None, arguments)
        return [Study("as stored", entries, reference, is_stored=True)]
    if arguments.reference:
        raise Error("--reference is for a quantized checkpoint; floats are their own")
    usual = ["mxfp4", "nvfp4", "nf4"]
    if arguments.recipe:
        usual.append("mxfp6_e2m3")
    plain = argparse.Namespace(**vars(arguments) | {"recipe": None})
    names = (
        DEFAULT if is_default(name) else Scheme(name).name
        for name in arguments.weights or usual
    )
    studies = [
        Study(name, plan.make(checkpoint, name, plain), checkpoint)
        for name in dict.fromkeys(names)
    ]
    if arguments.recipe:
        entries = plan.make(checkpoint, None, arguments)
        studies.append(Study(arguments.recipe, entries, checkpoint))
    return studies


def measure(
    checkpoint: Checkpoint, reference: Checkpoint | None, arguments: argparse.Namespace
) -> dict[str, Any]:
    """Returns the figures, as `--json` writes them."""
    studies = list_studies(checkpoint, reference, arguments)
    report = {"model": arguments.model, "source": add_up(list(checkpoint.values()))}
    if not arguments.text:
        for study in studies:
            study.verify_whole()
        return report | {"studies": [study.measure() for study in studies]}
    judge = quality.Judge(checkpoint, studies[0].reference, arguments)
    figures = [
        {"quality": judge.measure(study.entries, study.is_stored)} | study.measure()
        for study in studies
    ]
    return report | judge.describe() | {"studies": figures}


def render(report: dict[str, Any], as_json: bool) -> str:
    return json.dumps(report, indent=2) + "\n" if as_json else page.render(report)


def run(arguments: argparse.Namespace) -> None:
    if arguments.activations and not arguments.text:
        raise Error("--activations needs --text, since it changes no weight")
    checkpoint = open_checkpoint(arguments.model)
    reference = open_checkpoint(arguments.reference) if arguments.reference else None
    if arguments.json and not arguments.output:
        print(render(measure(checkpoint, reference, arguments), as_json=True), end="")
        return
    output = arguments.output or Path("report.html")
    inputs = [*checkpoint.list_files(), arguments.recipe, arguments.text]
    if reference is not None:
        inputs += reference.list_files()
    with Outputs(inputs) as outputs:
        file = outputs.open_file(output, FIGURES if arguments.json else PAGE)
        report = measure(checkpoint, reference, arguments)
        file.write_text(render(report, arguments.json))
    if arguments.text:
        print_table([quality.HEADS, *quality.list_rows(report)], texts=1)
        print(make_printable(quality.explain(report)))
    print(make_printable(f"Wrote {output}"))
