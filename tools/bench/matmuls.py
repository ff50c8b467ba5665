"""One matmul, by fpq and by its peers in turn."""

import argparse
import functools
import itertools
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from .fpq import Fpq, FpqMatmul
from .ggml import TYPES, Ggml, GgmlMatmul
from .problem import Weights, gaussian
from .timing import Call, measure

Matmuls = Mapping[str, FpqMatmul | GgmlMatmul]


class Row(NamedTuple):
    weights: str
    activations: str
    # ggml's types, of which the fastest counts. With none, the peer is fpq with
    # f32 activations.
    peers: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.weights} x {self.activations.replace('none', 'f32')}"


FOUR_BITS = ("MXFP4", "IQ4_NL", "Q4_0", "NVFP4")
HEADLINE = [Row("mxfp4", "int8", FOUR_BITS), Row("mxfp4", "none", FOUR_BITS)]
SUITES = {
    "headline": HEADLINE,
    "matmul": [
        *HEADLINE,
        Row("mxfp4", "bf16", FOUR_BITS),
        Row("nvfp4", "int8", FOUR_BITS),
        Row("int4", "int8", FOUR_BITS),
        Row("nf4", "none", FOUR_BITS),
        Row("mxint8", "int8", ("Q8_0",)),
        Row("mxfp8_e4m3", "none", ("BF16",)),
        Row("mxfp8_e4m3", "bf16", ("BF16",)),
    ],
    "pairs": [
        Row("mxfp4", "mxfp4"),
        Row("mxfp4", "mxfp6_e3m2"),
        Row("nvfp4", "nvfp4"),
        Row("mxfp8_e4m3", "mxfp8_e4m3"),
        Row("fp8_block", "fp8_group"),
        Row("fp8_tensor", "fp8_tensor"),
    ],
    "avx2": [Row("mxfp4", "int8", FOUR_BITS)],
}
# A product of 4-bit operands that is further off than this is wrong, not rounded.
MAX_ERROR = 0.2
HEADER = (
    "| N x K | M | fpq | ms | Fastest peer | ms | Speedup | Of the ceiling |\n"
    "|---|--:|---|--:|---|--:|--:|---|"
)


def prepare(matmuls: Matmuls, weights: Weights, m: int) -> dict[str, Call]:
    x, calls = gaussian(m, weights.k, 1), {}
    for name, matmul in matmuls.items():
        calls[name], product = matmul.prepare(x)
        if not (error := weights.error(x, product)) < MAX_ERROR:
            raise SystemExit(f"bench: {name} is wrong at M = {m}, by {error:.2g}")
    return calls


def compare(
    fpq: Fpq, ours: Mapping[str, FpqMatmul], peers: Matmuls, weights: Weights, m: int
) -> Iterator[str]:
    """Yields a line of the table for each of `ours`."""
    calls = prepare(peers, weights, m)
    # Only the leaders go on, since ggml's slow types would take minutes.
    trial = measure(calls, rounds=2)
    leaders = [name for name in calls if trial[name] < 1.25 * min(trial.values())]
    calls = {name: calls[name] for name in leaders} | prepare(ours, weights, m)
    ceilings = {}
    for name, one in ours.items():
        ceilings[name] = f"read {one.stored_bytes}" if m == 1 else one.engine
        calls[ceilings[name]] = (
            fpq.reader(one.stored_bytes)
            if m == 1
            else functools.partial(fpq.peak, one.engine)
        )

    times = measure(calls)
    best = min(leaders, key=lambda name: times[name])
    for name, one in ours.items():
        share, ceiling = times[ceilings[name]] / times[name], ""
        if m == 1:
            rate = one.stored_bytes / times[name] / 1e9
            ceiling = f"{share:.0%} of a plain read ({rate:.1f} GB/s)"
        elif peak := fpq.peak(one.engine):
            work = 2 * m * weights.n * weights.k
            rate = work / times[name] / 1e9
            ceiling = (
                f"{share * work / peak:.0%} of {one.engine} peak ({rate:.0f} GOPS)"
            )
        yield (
            f"| {weights.n} x {weights.k} | {m} | {name} | {times[name] * 1e3:.3f}"
            f" | {best} | {times[best] * 1e3:.3f}"
            f" | **{times[best] / times[name]:.2f}** | {ceiling} |"
        )


def load_ggml(ggml: Ggml, weights: Weights, types: Sequence[str]) -> Matmuls:
    peers = {}
    for name, layout in itertools.product(types, ggml.layouts):
        matmul = GgmlMatmul(ggml, weights, TYPES[name], layout)
        if matmul.supported:
            peers[f"{name} {layout}"] = matmul
        else:
            matmul.close()
    if "MXFP4" in types and "MXFP4 repack" not in peers:
        raise SystemExit("bench: this ggml cannot repack MXFP4, so is no fair peer")
    return peers


def report(fpq: Fpq, arguments: argparse.Namespace) -> None:
    rows = [
        row for row in SUITES[arguments.suite] if re.search(arguments.only, str(row))
    ]
    if not rows:
        raise SystemExit(f"bench: no row matches {arguments.only}")
    if rows[0].peers:
        avx2 = arguments.build / "ggml-avx2" if arguments.suite == "avx2" else None
        ggml = Ggml(arguments.threads, avx2)
        print(f"ggml {ggml.version().decode()}")
    print(f"\n{HEADER}", flush=True)

    for n in arguments.n:
        weights = Weights(n, arguments.k)
        for _, grouped in itertools.groupby(rows, lambda row: row.peers or row.weights):
            group = list(grouped)
            print(f"Quantizing {n} x {arguments.k} weights...", file=sys.stderr)
            ours = {str(row): FpqMatmul(fpq, weights, *row[:2]) for row in group}
            if group[0].peers:
                peers = load_ggml(ggml, weights, group[0].peers)
            else:
                plain = Row(group[0].weights, "none")
                peers = {str(plain): FpqMatmul(fpq, weights, *plain[:2])}
            for m in arguments.m:
                print(*compare(fpq, ours, peers, weights, m), sep="\n", flush=True)
            for matmul in {**ours, **peers}.values():
                matmul.close()
