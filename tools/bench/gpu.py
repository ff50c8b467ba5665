"""fpq's GPU kernels and PyTorch's, each replayed as a CUDA graph."""

import argparse
import re
from collections.abc import Iterator, Sequence

from fpq._arrays import Cuda
from fpq._driver import get_device_name
from fpq.tuning.candidates import list_for_shapes
from fpq.tuning.trial import MAX_ERROR, Trial

from . import torch_peers
from .matmuls import Row
from .problem import COLD_BYTES
from .timing import measure

ROWS = [
    *(Row(name, "bf16", ("bf16", "int4")) for name in ("mxfp4", "nvfp4", "nf4", "int4")),
    Row("fp8_tensor", "fp8_tensor", ("fp8 tensor",)),
    Row("fp8_row", "fp8_row", ("fp8 row",)),
    Row("fp8_block", "fp8_group", ("fp8 block",)),
    *(Row(name, name, ("bf16",)) for name in ("mxfp4", "nvfp4", "mxfp8_e4m3")),
]
HEADER = (
    "| N x K | M | fpq | us | With a residual | Of a plain read | Peers, us (speedup) |\n"
    "|---|--:|---|--:|--:|--:|---|"
)


def compare(n: int, k: int, row: Row, counts: Sequence[int], cold_bytes: int, rounds: int) -> Iterator[str]:
    """Yields a line of the table for each M, after checking every result."""
    target = Cuda().target
    candidates = list_for_shapes([(n, k, row.weights, row.activations)], target)
    (matmul,) = candidates.matmuls
    trials = {name: Trial(candidates, matmul, target, cold_bytes, name == "residual") for name in ("fpq", "residual")}
    kernels = {name: trial.compile() for name, trial in trials.items()}
    for m in counts:
        calls = {}
        for name, trial in trials.items():
            if not (error := trial.measure_error(kernels[name], m)) <= MAX_ERROR:
                raise SystemExit(f"bench: {row} is wrong at M = {m}, by {error:.2g}")
            calls[name] = trial.prepare_calls(kernels[name], m)
        w, x = trials["fpq"].decode_operands(m)
        calls["read"] = torch_peers.capture_read(trials["fpq"].weight_bytes, cold_bytes)
        for peer in row.peers:
            if prepared := torch_peers.capture_matmul(peer, x, w, cold_bytes):
                calls[peer] = prepared
        totals = measure({name: call for name, (call, _) in calls.items()}, rounds)
        us = {name: totals[name] / count * 1e6 for name, (_, count) in calls.items()}
        peers = ", ".join(
            f"{peer} {us[peer]:.1f} (**{us[peer] / us['fpq']:.2f}**)" if peer in us else f"{peer} has no kernel"
            for peer in row.peers
        )
        yield f"| {n} x {k} | {m} | {row} | {us['fpq']:.1f} | {us['residual']:.1f} | {us['read'] / us['fpq']:.0%} | {peers} |"


def report(arguments: argparse.Namespace) -> None:
    print(f"{get_device_name()}\n\n{HEADER}", flush=True)
    for n in arguments.n:
        for row in ROWS:
            if re.search(arguments.only, str(row)):
                for line in compare(n, arguments.k, row, arguments.m, COLD_BYTES, rounds=5):
                    print(line, flush=True)
