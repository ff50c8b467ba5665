"""What a call from Python costs, and SmolLM2's tokens beside PyTorch and torchao."""

import copy
import statistics
import time
import timeit
from typing import Any

import numpy as np
import torch
import transformers
from torchao.prototype.mx_formats import NVFP4WeightOnlyConfig
from torchao.quantization import quantize_

import fpq.torch
from demo.generate import SMOLLM2

TURNS = 3


def time_calls() -> None:
    """The kernel is all but empty, so its time is counted as overhead too."""
    x = np.ones((1, 32), np.float32)
    q = fpq.quantize(x, "mxfp4")
    print("| A cached fpq.matmul of 1 x 1 x 32 | Microseconds |\n|---|--:|")
    for name, array in (("NumPy", x), ("PyTorch", torch.from_numpy(x))):
        timer = timeit.Timer(
            "matmul(x, q)", globals={"matmul": fpq.matmul, "x": array, "q": q}
        )
        print(f"| {name} | {statistics.median(timer.repeat(9, 10000)) * 100:.1f} |")


def measure_rate(model: Any, count: int) -> float:
    prompt, start = torch.tensor([[49, 25316, 314, 253]]), time.perf_counter()
    model.generate(prompt, do_sample=False, min_new_tokens=count, max_new_tokens=count)
    return count / (time.perf_counter() - start)


def report(threads: int) -> None:
    torch.set_num_threads(threads)
    transformers.logging.set_verbosity_error()
    time_calls()
    floats = transformers.AutoModelForCausalLM.from_pretrained(
        SMOLLM2, dtype=torch.float32
    )
    theirs = copy.deepcopy(floats).bfloat16()
    theirs.lm_head.weight = copy.deepcopy(theirs.lm_head.weight)
    quantize_(theirs, NVFP4WeightOnlyConfig())
    # Each generates so many tokens.
    contenders: dict[str, tuple[Any, int]] = {
        "PyTorch, f32": (floats, 64),
        "torchao, nvfp4": (theirs, 8),
    }
    for scheme in ("mxfp4", "nvfp4"):
        ours = fpq.torch.quantize_(copy.deepcopy(floats), scheme)
        contenders[f"fpq, {scheme}"] = ours, 64
    turns = [
        [measure_rate(*each) for each in contenders.values()] for _ in range(1 + TURNS)
    ]
    print("\n| SmolLM2-135M | Tokens a second |\n|---|--:|")
    for name, rate in zip(contenders, np.median(turns[1:], 0), strict=True):
        print(f"| {name} | {rate:.1f} |")
