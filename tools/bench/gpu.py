"""fpq's GPU kernels and PyTorch's, each replayed as a CUDA graph."""

import argparse
import itertools
import re
from collections.abc import Sequence

from fpq._arrays import Cuda
from fpq._driver import get_device_name
from fpq.tuning.candidates import list_for_shapes
from fpq.tuning.trial import MAX_ERROR, Trial

from . import torch_peers
from .matmuls import Row
from .problem import COLD_BYTES
from .timing import Call, measure

ROWS = [
    *(
        Row(name, "bf16", ("bf16", "int4"))
        for name in ("mxfp4", "nvfp4", "nf4", "int4")
    ),
    Row("fp8_tensor", "fp8_tensor", ("fp8 tensor",)),
    Row("fp8_row", "fp8_row", ("fp8 row",)),
    Row("fp8_block", "fp8_group", ("fp8 block",)),
    *(Row(name, name, ("bf16",)) for name in ("mxfp4", "nvfp4", "mxfp8_e4m3")),
]
HEADER = (
    "| N x K | M | fpq | us | With a residual | Of a read | Peers, us (speedup) |\n"
    "|---|--:|---|--:|--:|--:|---|"
)


class Contest:
    """A matmul with and without a residual, which is checked at each M of `counts`."""

    def __init__(
        self, n: int, k: int, row: Row, counts: Sequence[int], cold_bytes: int
    ) -> None:
        self.shape, self.row, self.cold_bytes = f"{n} x {k}", row, cold_bytes
        target = Cuda().target
        candidates = list_for_shapes([(n, k, row.weights, row.activations)], target)
        (matmul,) = candidates.matmuls
        self.trials = {
            name: Trial(candidates, matmul, target, cold_bytes, name == "residual")
            for name in ("fpq", "residual")
        }
        self.kernels = {name: trial.compile() for name, trial in self.trials.items()}
        for (name, trial), m in itertools.product(self.trials.items(), counts):
            if not (error := trial.measure_error(self.kernels[name], m)) <= MAX_ERROR:
                raise SystemExit(f"bench: {row} is wrong at M = {m}, by {error:.2g}")

    def time(self, m: int, rounds: int) -> str:
        """Returns a line of the table."""
        calls: dict[str, tuple[Call, int]] = {
            name: trial.prepare_calls(self.kernels[name], m)
            for name, trial in self.trials.items()
        }
        w, x = self.trials["fpq"].decode_operands(m)
        calls["read"] = torch_peers.capture_read(
            self.trials["fpq"].weight_bytes, self.cold_bytes
        )
        for peer in self.row.peers:
            if prepared := torch_peers.capture_matmul(peer, x, w, self.cold_bytes):
                calls[peer] = prepared
        totals = measure({name: call for name, (call, _) in calls.items()}, rounds)
        us = {name: totals[name] / count * 1e6 for name, (_, count) in calls.items()}
        peers = ", ".join(
            f"{peer} {us[peer]:.1f} (**{us[peer] / us['fpq']:.2f}**)"
            if peer in us
            else f"{peer} has no kernel"
            for peer in self.row.peers
        )
        times = f"{us['fpq']:.1f} | {us['residual']:.1f} | {us['read'] / us['fpq']:.0%}"
        return f"| {self.shape} | {m} | {self.row} | {times} | {peers} |"


def report(arguments: argparse.Namespace) -> None:
    print(f"{get_device_name()}\n\n{HEADER}", flush=True)
    for n, row in itertools.product(arguments.n, ROWS):
        if re.search(arguments.only, str(row)):
            contest = Contest(n, arguments.k, row, arguments.m, COLD_BYTES)
            for m in arguments.m:
                print(contest.time(m, rounds=5), flush=True)
