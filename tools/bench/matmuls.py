"""One matmul, by fpq and by its peers in turn."""

import argparse
import functools
import itertools
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from .exact import Expanded, Quantized
from .fpq import Fpq, FpqMatmul
from .ggml import K_QUANT_BLOCK, K_QUANTS, TYPES, Ggml, GgmlMatmul
from .onnxruntime import OPERATORS, OnnxMatmul, OnnxRuntime
from .openvino import FORMATS, OpenVino, OpenVinoMatmul
from .problem import Matrix, Weights, gaussian
from .timing import Call, measure

# A product of 4-bit operands that is further off than this is wrong, not rounded.
MAX_ERROR = 0.2


class Matmul(Protocol):
    def prepare(self, x: Matrix) -> tuple[Call, Matrix]: ...

    def close(self) -> None: ...


Matmuls = Mapping[str, Matmul]


class Row(NamedTuple):
    weights: str
    activations: str
    # ggml's types or EXACT, of which the fastest counts. With none, the peer is fpq
    # with f32 activations.
    peers: tuple[str, ...] = ()
    # What the table calls a scheme that is spelled out.
    label: str = ""
    max_error: float = MAX_ERROR

    def __str__(self) -> str:
        activations = self.activations.replace("none", "f32")
        return f"{self.label or self.weights} x {activations}"

    @property
    def ggml_types(self) -> tuple[str, ...]:
        return () if self.peers == EXACT else self.peers


FOUR_BITS = ("MXFP4", "IQ4_NL", "Q4_0", "NVFP4")
# These multiply by the row's own weights, and do not round the activations.
EXACT = ("OpenVINO", "ONNX Runtime")
ZERO_POINTS = "<ui4, block = [128], scale = f16, zero_point = i8>"
THREE_BITS = "<i3, block = [32], scale = f16>"

# Rows that share peers are neighbours, so that few peers are in memory at once.
BESIDE_FOUR_BITS = [
    Row("mxfp4", "int8", FOUR_BITS),
    Row("nvfp4", "int8", FOUR_BITS),
    Row("int4", "int8", FOUR_BITS),
    Row(ZERO_POINTS, "int8", FOUR_BITS, label="ui4_zp"),
    # Rounding to 3 bits alone is off by 0.23.
    Row(THREE_BITS, "int8", FOUR_BITS, label="i3", max_error=0.3),
]
BESIDE_OWN_TYPE = [
    Row("iq4_nl", "int8", ("IQ4_NL",)),
    Row("q4_k", "int8", ("Q4_K",)),
    Row("q6_k", "int8", ("Q6_K",)),
    Row("mxint8", "int8", ("Q8_0",)),
    Row("int8", "int8", ("Q8_0",)),
]
SUITES = {
    "headline": [Row("mxfp4", "int8", FOUR_BITS), Row("mxfp4", "none", EXACT)],
    "matmul": [
        *BESIDE_FOUR_BITS,
        Row("mxfp4", "bf16", FOUR_BITS),
        *BESIDE_OWN_TYPE,
        *(Row(name, "none", EXACT) for name in ("mxfp4", "nvfp4", "nf4", "int4")),
        Row("mxfp8_e4m3", "none", ("BF16",)),
        Row("fp8_block", "none", ("BF16",)),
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
    "avx2": [*BESIDE_FOUR_BITS, *BESIDE_OWN_TYPE],
}
HEADER = (
    "| N x K | M | fpq | ms | Fastest peer | ms | Speedup | Of the ceiling |\n"
    "|---|--:|---|--:|---|--:|--:|---|"
)


def prepare(
    name: str, matmul: Matmul, weights: Weights, x: Matrix, max_error: float = MAX_ERROR
) -> Call:
    call, product = matmul.prepare(x)
    if not (error := weights.error(x, product)) < max_error:
        raise SystemExit(f"bench: {name} is wrong at M = {len(x)}, by {error:.2g}")
    return call


def compare(
    fpq: Fpq, rows: Mapping[Row, FpqMatmul], peers: Matmuls, weights: Weights, m: int
) -> Iterator[str]:
    """Yields a line of the table for each of `rows`."""
    x = gaussian(m, weights.k, 1)
    calls = {name: prepare(name, peer, weights, x) for name, peer in peers.items()}
    # Only the leaders go on, since the slow peers would take minutes.
    trial = measure(calls, rounds=2)
    leaders = [name for name in calls if trial[name] < 1.25 * min(trial.values())]
    calls = {name: calls[name] for name in leaders}
    for row, one in rows.items():
        calls[str(row)] = prepare(str(row), one, weights, x, row.max_error)
    ours = {str(row): one for row, one in rows.items()}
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


def load_ggml(ggml: Ggml, weights: Weights, name: str) -> Matmuls:
    """Returns one of ggml's types, in each layout that has it."""
    peers = {}
    for layout in ggml.layouts:
        matmul = GgmlMatmul(ggml, weights, TYPES[name], layout)
        if matmul.supported:
            peers[f"{name} {layout}"] = matmul
        else:
            matmul.close()
    if name == "MXFP4" and "MXFP4 repack" not in peers:
        raise SystemExit("bench: this ggml cannot repack MXFP4, so is no fair peer")
    return peers


def load_exact(openvino: OpenVino, onnx: OnnxRuntime, weights: Quantized) -> Matmuls:
    """Returns the exact peers that keep these weights compressed."""
    scheme, (elements, _) = weights.scheme, FORMATS[weights.scheme]
    loaders: dict[str, Callable[[], Matmul]] = {}
    for element in elements:
        name = f"OpenVINO {element if len(elements) > 1 else scheme}"
        loaders[name] = functools.partial(OpenVinoMatmul, openvino, weights, element)
    if scheme in OPERATORS:
        loaders[f"ONNX Runtime {scheme}"] = functools.partial(OnnxMatmul, onnx, weights)
    peers = {}
    for name, load in loaders.items():
        try:
            peers[name] = load()
        except Expanded:
            print(f"{name} is no peer, as it expands its weights", file=sys.stderr)
    return peers


class Peers:
    """The libraries that some rows need, and the weights that they now hold."""

    def __init__(
        self, fpq: Fpq, rows: Sequence[Row], arguments: argparse.Namespace
    ) -> None:
        self.fpq = fpq
        # By ggml's type, or else by the row's scheme.
        self.loaded: dict[str, Matmuls] = {}
        if any(row.ggml_types for row in rows):
            avx2 = arguments.build / "ggml-avx2" if arguments.suite == "avx2" else None
            self.ggml = Ggml(arguments.threads, avx2)
            print(f"ggml {self.ggml.version().decode()}")
        if any(row.peers == EXACT for row in rows):
            self.openvino = OpenVino(arguments.threads)
            self.onnx = OnnxRuntime(arguments.threads)
            print(f"OpenVINO {self.openvino.version}, ONNX Runtime {self.onnx.version}")

    @staticmethod
    def get_keys(row: Row) -> tuple[str, ...]:
        return row.ggml_types or (row.weights,)

    def load(self, row: Row, key: str, weights: Weights) -> Matmuls:
        if row.ggml_types:
            return load_ggml(self.ggml, weights, key)
        if not row.peers:
            return {str(Row(key, "none")): FpqMatmul(self.fpq, weights, key, "none")}
        # INT4 is the nearest format, for a processor where neither keeps this one.
        for scheme in dict.fromkeys([key, "int4"]):
            if peers := load_exact(
                self.openvino, self.onnx, Quantized(weights, scheme)
            ):
                return peers
        raise SystemExit(f"bench: no peer of {row} keeps its weights compressed")

    def get(self, row: Row, weights: Weights) -> Matmuls:
        peers: dict[str, Matmul] = {}
        for key in self.get_keys(row):
            if key not in self.loaded:
                self.loaded[key] = self.load(row, key, weights)
            peers |= self.loaded[key]
        return peers

    def keep_only(self, rows: Sequence[Row]) -> None:
        """Frees the weights that none of `rows` needs."""
        needed = {key for row in rows for key in self.get_keys(row)}
        for key in self.loaded.keys() - needed:
            for matmul in self.loaded.pop(key).values():
                matmul.close()


def select_rows(arguments: argparse.Namespace) -> list[Row]:
    rows = []
    for row in SUITES[arguments.suite]:
        if not re.search(arguments.only, str(row)):
            continue
        if arguments.k % K_QUANT_BLOCK and set(row.peers) & K_QUANTS:
            reason = f"ggml needs a K that is a multiple of {K_QUANT_BLOCK}"
            print(f"Skipping {row}: {reason}", file=sys.stderr)
        else:
            rows.append(row)
    if not rows:
        raise SystemExit(f"bench: no row that can run matches {arguments.only}")
    return rows


def report(fpq: Fpq, arguments: argparse.Namespace) -> None:
    rows = select_rows(arguments)
    peers = Peers(fpq, rows, arguments)
    print(f"\n{HEADER}", flush=True)

    for n in arguments.n:
        weights, waiting = Weights(n, arguments.k), rows
        for _, grouped in itertools.groupby(rows, Peers.get_keys):
            group = list(grouped)
            print(f"Quantizing {n} x {arguments.k} weights...", file=sys.stderr)
            ours = {row: FpqMatmul(fpq, weights, *row[:2]) for row in group}
            theirs = peers.get(group[0], weights)
            for m in arguments.m:
                print(*compare(fpq, ours, theirs, weights, m), sep="\n", flush=True)
            for matmul in ours.values():
                matmul.close()
            waiting = waiting[len(group) :]
            peers.keep_only(waiting)
