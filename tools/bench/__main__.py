"""Times fpq beside its peers; docs/performance.md has the method."""

import argparse
import os
import re
from pathlib import Path

from . import grouped, matmuls, quantization
from .fpq import Fpq

SUITES = {
    "matmul": "each format that has a target, beside ggml, OpenVINO or ONNX Runtime",
    "headline": "MXFP4 alone",
    "pairs": "narrow activations beside f32 ones",
    "avx2": "AVX2 code beside an AVX2 build of ggml",
    "grouped": "a grouped matmul beside plain ones",
    "quantize": "quantizing weights beside a plain read",
    "gpu": "the GPU's kernels beside PyTorch's",
    "generate": "SmolLM2 from C, beside llama.cpp",
    "cache": "SmolLM2's perplexity on --text, by the type of its KV cache",
    "default": "the default's KL divergence on each --text, beside llama.cpp's IQ4_NL",
    "python": "calls from Python, and SmolLM2 beside PyTorch and torchao",
    "models": "encoders and ResNet-18 beside PyTorch and ONNX Runtime",
    "iree": "GPT-2 in IREE, with fpq's kernels and without",
    "scale": "how compiling grows, and the memory of a model of 7 billion weights",
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument(
        "suite",
        nargs="?",
        choices=SUITES,
        default="matmul",
        help="; ".join(f"{name}: {text}" for name, text in SUITES.items()),
    )
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--only", default="", help="a pattern for rows, as 'nvfp4 x'")
    parser.add_argument(
        "--text", nargs="+", type=Path, help="texts in UTF-8, for 'cache' and 'default'"
    )
    parser.add_argument("-m", nargs="+", type=int)
    parser.add_argument("-n", nargs="+", type=int, default=[4096, 14336])
    parser.add_argument("-k", type=int, default=4096)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    usual = [1, 16, 64, 256, 4096] if arguments.suite == "gpu" else [1, 4, 16, 64, 512]
    arguments.m = arguments.m or usual
    if arguments.suite in ("cache", "default") and not arguments.text:
        parser.error(f"{arguments.suite} needs --text")
    if min(*arguments.m, arguments.threads) < 1:
        parser.error("-m and --threads must be positive")
    if any(size < 1024 or size % 64 for size in (*arguments.n, arguments.k)):
        parser.error("-n and -k must be multiples of 64, from 1024 up")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    if arguments.suite == "gpu":
        from . import gpu

        return gpu.report(arguments)
    cpu = "haswell" if arguments.suite == "avx2" else "host"
    fpq = Fpq(arguments.build, cpu, arguments.threads)
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(*model[:1], f"{arguments.threads} threads", sep=", ")
    if arguments.suite == "grouped":
        grouped.report(fpq)
    elif arguments.suite == "generate":
        from . import generation

        generation.report(arguments.build, arguments.threads, arguments.only)
    elif arguments.suite == "cache":
        from . import caches

        for text in arguments.text:
            caches.report(text, arguments.only)
    elif arguments.suite == "default":
        from . import default

        default.report(arguments.text, arguments.only)
    elif arguments.suite == "python":
        from . import from_python

        from_python.report(arguments.threads)
    elif arguments.suite == "models":
        from . import models

        models.report(arguments.threads, arguments.only)
    elif arguments.suite == "iree":
        from . import in_iree

        in_iree.report(fpq, arguments.build)
    elif arguments.suite == "scale":
        from . import scale

        scale.report(arguments.build, arguments.only)
    elif arguments.suite == "quantize":
        quantization.report(fpq)
    else:
        matmuls.report(fpq, arguments)


if __name__ == "__main__":
    main()
