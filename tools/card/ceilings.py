"""The rates that no kernel on this card can pass, by PyTorch."""

import sys

import torch

from bench import torch_peers
from bench.timing import measure
from fpq._arrays import Cuda
from fpq._driver import get_device_name

from .stage import IS_REHEARSAL, TORCH_DEVICE

BYTES, SIZE = (1 << 16, 128) if IS_REHEARSAL else (1 << 30, 8192)


def main() -> None:
    print(f"{get_device_name()}, {Cuda().target}")
    print(f"Python {sys.version.split()[0]}, PyTorch {torch.__version__}\n")
    x, memory = (
        torch.randn(SIZE, SIZE, device=TORCH_DEVICE),
        torch.ones(BYTES // 4, device=TORCH_DEVICE),
    )
    steps: dict[str, tuple[tuple[torch_peers.Step, torch.Tensor], int]] = {
        "read, TB/s": ((torch.sum, memory), BYTES),
        "copy, TB/s": ((torch.empty_like(memory).copy_, memory), 2 * BYTES),
        "bf16, TFLOP/s": (torch_peers.prepare_bf16(x, x), 2 * SIZE**3),
    }
    if IS_REHEARSAL or torch.cuda.get_device_capability() >= (8, 9):
        steps["FP8, TFLOP/s"] = torch_peers.prepare_fp8("fp8 tensor", x, x), 2 * SIZE**3
    print("| Ceiling | Rate |\n|---|--:|")
    for name, ((step, operand), work) in steps.items():
        replay, count = torch_peers.capture(step, operand, cold_bytes=1)
        seconds = measure({name: replay}, rounds=3)[name] / count
        print(f"| {name} | {work / seconds / 1e12:.3g} |")


if __name__ == "__main__":
    main()
