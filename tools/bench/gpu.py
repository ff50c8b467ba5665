"""fpq's GPU kernels and PyTorch's, each replayed as a CUDA graph."""

import argparse
import itertools
import re
from collections.abc import Iterator

import ml_dtypes
import numpy as np

from .cuda import Stream
from .fpq import Device, Fpq, FpqModule, write_matmuls
from .matmuls import MAX_ERROR, Row
from .problem import Matrix, Weights, gaussian
from .timing import Call, measure

ROWS = [
    *(Row(name, "bf16", ("bf16",)) for name in ("mxfp4", "nvfp4", "nf4", "int4")),
    Row("fp8_tensor", "fp8_tensor", ("fp8 tensor",)),
    Row("fp8_row", "fp8_row", ("fp8 row",)),
    Row("fp8_block", "fp8_group", ("fp8 block",)),
    *(Row(name, name, ("bf16",)) for name in ("mxfp4", "nvfp4", "mxfp8_e4m3")),
]
SPLITS = [1, 2, 4, 8]
HEADER = (
    "| N x K | M | fpq | us | Peer | us | Speedup | Of a plain read |\n"
    "|---|--:|---|--:|---|--:|--:|--:|"
)


class GpuMatmul(FpqModule):
    def __init__(
        self, fpq: Fpq, weights: Weights, row: Row, copies: int, device: Device
    ) -> None:
        self.n, self.copies = weights.n, copies
        text = write_matmuls(copies, weights.n, weights.k, "bf16")
        activations = row.activations.replace("bf16", "none")
        options = f"weights={row.weights} activations={activations} remarks=false"
        data = weights.values.astype(ml_dtypes.bfloat16)
        super().__init__(fpq, text, data, f"fpq-quantize{{{options}}}", device)

    def enqueue(self, calls: int) -> None:
        """Multiplies by each copy in turn, and by the first one last."""
        for i in reversed(range(calls)):
            self.lib.fpqBenchEnqueue(self.handle, b"f%d" % (i % self.copies))

    def download(self, m: int) -> Matrix:
        product = np.empty((m, self.n), ml_dtypes.bfloat16)
        self.lib.fpqBenchDownload(self.handle, product.ctypes.data)
        return product.astype(np.float32)

    def capture(self, stream: Stream, x: Matrix, calls: int) -> tuple[Call, Matrix]:
        """Returns the replay of so many calls, and the product that it gives."""
        rows = x.astype(ml_dtypes.bfloat16)
        self.lib.fpqBenchUpload(self.handle, rows.ctypes.data, *x.shape, stream.handle)
        replay = stream.capture(lambda: self.enqueue(calls))
        replay()
        return replay, self.download(len(x))


def list_devices(fpq: Fpq, row: Row, chip: str, sweep: bool) -> Iterator[Device]:
    yield Device(chip)
    if sweep:
        names = (name.encode() for name in (row.weights, row.activations, chip))
        schedules = range(fpq.lib.fpqBenchCountSchedules(*names))
        for schedule, splits in itertools.product(schedules, SPLITS):
            yield Device(chip, schedule, splits)


def compare(
    fpq: Fpq, stream: Stream, weights: Weights, row: Row, arguments: argparse.Namespace
) -> Iterator[str]:
    from . import torch_peers

    n, k, (peer,) = weights.n, weights.k, row.peers
    size = fpq.lib.fpqBenchStoredBytes(row.weights.encode(), n, k)
    copies = weights.count_copies(size)
    # A replay is long enough to hide its launch and the wait.
    calls = {m: max(copies, 256 if m <= 256 else 32) for m in arguments.m}
    inputs = {m: gaussian(m, k, 1) for m in arguments.m}
    read = torch_peers.capture_read(size, max(calls.values()))
    peers = {
        m: torch_peers.capture_matmul(peer, x, weights, calls[m])
        for m, x in inputs.items()
    }
    for device in list_devices(fpq, row, stream.get_chip(), arguments.sweep):
        ours = GpuMatmul(fpq, weights, row, copies, device)
        name = f"{row}, schedule {device.schedule} / {device.splits}"
        name = name if device.splits else str(row)
        for m, x in inputs.items():
            replay, product = ours.capture(stream, x, calls[m])
            if not (error := weights.error(x, product)) < MAX_ERROR:
                raise SystemExit(f"bench: {name} is wrong at M = {m}, by {error:.2g}")
            contenders = {"fpq": replay, "read": read, "peer": peers[m]}
            times = measure(
                {name: call for name, call in contenders.items() if call},
                rounds=1 if device.splits else 5,
            )
            own, other = (times.get(s, np.nan) / calls[m] for s in ("fpq", "peer"))
            share = times["read"] / max(calls.values()) / own
            yield (
                f"| {n} x {k} | {m} | {name} | {own * 1e6:.1f} | {peer}"
                f" | {other * 1e6:.1f} | **{other / own:.2f}** | {share:.0%} |"
            )
        ours.close()


def report(fpq: Fpq, arguments: argparse.Namespace) -> None:
    stream = Stream()
    print(f"{stream.get_chip()}\n\n{HEADER}", flush=True)
    for n in arguments.n:
        weights = Weights(n, arguments.k)
        for row in ROWS:
            if re.search(arguments.only, str(row)):
                for line in compare(fpq, stream, weights, row, arguments):
                    print(line, flush=True)
