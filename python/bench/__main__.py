"""Prints fpq's matmul times beside ggml's; docs/performance.md has the method."""

import argparse
import functools
import os
import re
import sys
from pathlib import Path

from .fpq import Fpq, FpqMatmul
from .ggml import FOUR_BIT_TYPES, Ggml, GgmlMatmul
from .problem import Weights, gaussian
from .timing import Call, measure

BITS = {"mxfp4": 4.25, "nvfp4": 4.5, "nf4": 4.5, "int4": 4.5}
# A 4-bit product that is further off than this is wrong, not rounded.
MAX_ERROR = 0.15
HEADER = (
    "| N x K | M | fpq | ms | ggml's best | ms | fpq / ggml | of the ceiling |\n"
    "|---|--:|---|--:|---|--:|--:|---|"
)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--weights", nargs="+", choices=BITS, default=["mxfp4"])
    parser.add_argument(
        "--activations", nargs="+", choices=["int8", "none"], default=["int8", "none"]
    )
    parser.add_argument("-m", nargs="+", type=int, default=[1, 4, 16, 64, 512])
    parser.add_argument("-n", nargs="+", type=int, default=[4096, 14336])
    parser.add_argument("-k", type=int, default=4096)
    parser.add_argument("--cpu", default="host")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    if min(*arguments.m, arguments.threads) < 1:
        parser.error("-m and --threads must be positive")
    if any(size < 1024 or size % 64 for size in (*arguments.n, arguments.k)):
        parser.error("-n and -k must be multiples of 64, from 1024 up")
    return arguments


def prepare(
    name: str, matmul: FpqMatmul | GgmlMatmul, weights: Weights, m: int
) -> Call:
    x = gaussian(m, weights.k, 1)
    call, product = matmul.prepare(x)
    if not (error := weights.error(x, product)) < MAX_ERROR:
        raise SystemExit(f"bench: {name} is wrong at M = {m}, by {error:.2g}")
    # Holds on to `x`, which `call` knows only by its address.
    return lambda: (call(), x)


def compare(
    fpq: Fpq,
    ours: dict[str, FpqMatmul],
    theirs: dict[str, GgmlMatmul],
    weights: Weights,
    m: int,
) -> None:
    calls = {name: prepare(name, one, weights, m) for name, one in theirs.items()}
    # Only ggml's leaders go on, since its slow types would take minutes.
    trial = measure(calls, rounds=2)
    leaders = [name for name in calls if trial[name] < 1.25 * min(trial.values())]
    calls = {name: calls[name] for name in leaders}
    for name, matmul in ours.items():
        calls[name] = prepare(name, matmul, weights, m)
        calls[f"ceiling of {name}"] = (
            fpq.reader(matmul.stored_bytes)
            if m == 1
            else functools.partial(fpq.peak, name.endswith("int8"))
        )
    times = measure(calls)

    best = min(leaders, key=lambda name: times[name])
    for name in ours:
        share = times[f"ceiling of {name}"] / times[name]
        if m == 1:
            rate = ours[name].stored_bytes / times[name] / 1e9
            ceiling = f"{share:.0%} of a plain read ({rate:.1f} GB/s)"
        elif peak := fpq.peak(name.endswith("int8")):
            work = 2 * m * weights.n * weights.k
            rate = work / times[name] / 1e9
            ceiling = f"{share * work / peak:.0%} of peak ({rate:.0f} GOPS)"
        else:
            ceiling = ""
        print(
            f"| {weights.n} x {weights.k} | {m} | {name} | {times[name] * 1e3:.2f}"
            f" | {best} | {times[best] * 1e3:.2f}"
            f" | **{times[best] / times[name]:.2f}** | {ceiling} |",
            flush=True,
        )


def main() -> None:
    arguments = parse_arguments()
    ggml = Ggml(arguments.threads)
    fpq = Fpq(arguments.build, arguments.cpu, arguments.threads)
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(*model[:1], f"{arguments.threads} threads", sep=", ", end=", ")
    print(f"ggml {ggml.version().decode()}\n\n{HEADER}", flush=True)

    for n in arguments.n:
        print(f"Quantizing {n} x {arguments.k} weights...", file=sys.stderr)
        weights = Weights(n, arguments.k)
        ours = {
            f"{scheme} x {activations.replace('none', 'f32')}": FpqMatmul(
                fpq, weights, scheme, BITS[scheme], activations
            )
            for scheme in arguments.weights
            for activations in arguments.activations
        }
        everything = {
            f"{name} {layout}": GgmlMatmul(ggml, weights, kind, layout)
            for name, kind in FOUR_BIT_TYPES.items()
            for layout in ggml.layouts
        }
        theirs = {name: one for name, one in everything.items() if one.supported}
        if "MXFP4 repack" not in theirs:
            raise SystemExit("bench: this ggml cannot repack MXFP4, so is no fair peer")
        for m in arguments.m:
            compare(fpq, ours, theirs, weights, m)
        for contenders in (ours, everything):
            for matmul in contenders.values():
                matmul.close()


if __name__ == "__main__":
    main()
