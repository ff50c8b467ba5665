"""GPT-2 and its matmuls in IREE: with fpq's kernels, and as IREE's own f32."""

import functools
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from iree import runtime
from numpy.typing import NDArray

from demo import language, resources
from fpq._builder import MULTIPLY, Builder
from fpq.torch import export

from .fpq import Fpq, FpqModule
from .problem import gaussian
from .timing import measure

OPTIONS = "weights=mxfp4 activations=int8 remarks=false"
# GPT-2's K, and the N of each matmul in a layer.
WIDTH, COLUMNS, LAYERS = 768, [2304, 768, 3072, 768], 12


def load(
    tools: Path, source: Path, x: NDArray[np.generic], *flags: str
) -> Callable[[], object]:
    vmfb = source.with_suffix(".vmfb")
    subprocess.run([tools / "fpq-compile", source, *flags, "-o", vmfb], check=True)
    module = runtime.load_vm_flatbuffer(vmfb.read_bytes(), driver="local-task")
    return functools.partial(
        module.main, runtime.asdevicearray(module._context.config.device, x)
    )


def write_matmuls(rows: int) -> str:
    """Chains GPT-2's matmuls. Each resource starts one row after the last."""
    b, k = Builder(), WIDTH
    y = b.argument((rows, k))
    for index, n in enumerate(COLUMNS * LAYERS):
        y = b.generic("mk,nk->mn", [y, b.resource(f"w{index}", (n, k))], MULTIPLY)
        k = n
        if n == COLUMNS[0]:
            y, k = b.slice(y, [0, 0], [rows, WIDTH]), WIDTH
    return b.finish(y)


def compare_matmuls(fpq: Fpq, tools: Path, folder: Path, rows: int) -> str:
    text, x = write_matmuls(rows), gaussian(rows, WIDTH, 0)
    data, start, weights = gaussian(4096, 1024, 1).ravel(), 0, {}
    data /= 32
    for name, (n, k) in resources.find_shapes(text).items():
        weights[name], start = data[start : start + n * k], start + k
    (folder / "matmuls.mlir").write_text(resources.attach(text, weights))
    own = FpqModule(
        fpq, text.replace("@main", "@f0"), data, f"fpq-quantize{{{OPTIONS}}}"
    )
    hosted = load(tools, folder / "matmuls.mlir", x, f"--quantize={OPTIONS}")
    if not np.array_equal(np.asarray(hosted()).ravel(), own.evaluate(x, x.size)):
        raise SystemExit("bench: the matmuls give another result in IREE")
    alone, inside = measure({"own": own.rotate(x, 1), "iree": hosted}).values()
    times = f"{alone * 1e3:.2f} | {inside * 1e3:.2f}"
    return f"| {rows} | {times} | **{alone / inside:.0%}** |"


def report(fpq: Fpq, build: Path) -> None:
    tools, folder = build / "bin", build / "bench-iree"
    folder.mkdir(exist_ok=True)
    runtime.flags.parse_flags(f"--task_topology_group_count={fpq.threads}")
    print("\n| Tokens | Matmuls, ms | In IREE | Speed |\n|--:|--:|--:|--:|")
    for rows in (1, 128):
        print(compare_matmuls(fpq, tools, folder, rows), flush=True)

    tokens, source = torch.tensor([[464]]), folder / "gpt2.mlir"
    export(language.load("openai-community/gpt2"), tokens, source)
    tuned = "--iree-flag=--iree-opt-level=O3", "--iree-flag=--iree-opt-data-tiling"
    builds = {
        "fpq's kernels": [f"--quantize={OPTIONS}"],
        "IREE's f32": ["--target=reference"],
        "IREE's f32, O3 and data tiling": ["--target=reference", *tuned],
    }
    calls = {
        name: load(tools, source, tokens.numpy(), *flags)
        for name, flags in builds.items()
    }
    print("\n| GPT-2, one token | ms |\n|---|--:|")
    for name, seconds in measure(calls).items():
        print(f"| {name} | {seconds * 1e3:.2f} |")
