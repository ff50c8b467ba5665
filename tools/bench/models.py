"""Whole models, as exported and in int4 x int8, beside their own frameworks."""

import functools
import re
import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch
import transformers

import fpq

from . import zoo
from .timing import Call, measure

OPTIONS = "weights=int4 activations=int8 embeddings=true remarks=false"


def compare(name: str, threads: int, folder: Path) -> str:
    path, is_int8 = folder / "model.mlir", "int8" in name
    model = zoo.export(name, path, threads)
    calls: dict[str, Call] = {"peer": model.run_peer}
    for key, options in {"same": None, "int4": OPTIONS}.items():
        if not (options and is_int8):
            function = fpq.compile(path, quantize=options)[model.entry]
            calls[key] = functools.partial(function, *model.inputs)

    results, expected = calls["same"](), model.run_peer()
    actual = results[0] if isinstance(results, tuple) else results
    error = zoo.measure_error(np.asarray(actual), expected)
    if not error < model.tolerance:
        raise SystemExit(f"bench: {name} differs from {model.peer} by {error:.1e}")

    times = measure(calls)
    cells = [name, model.peer, f"{times['peer'] * 1e3:.1f}"]
    for key in ("same", "int4"):
        cells.append(
            f"{times[key] * 1e3:.1f} (**{times['peer'] / times[key]:.2f}**)"
            if key in times
            else ""
        )
    return f"| {' | '.join(cells)} |"


def report(threads: int, only: str) -> None:
    torch.set_num_threads(threads)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    warnings.simplefilter("ignore", fpq.Remark)
    print("\n| Model | Peer | Its ms | fpq, as exported | In int4 x int8 |")
    print("|---|---|--:|--:|--:|")
    for name in [*zoo.TORCH_MODELS, *zoo.ONNX_MODELS]:
        if re.search(only, name):
            with tempfile.TemporaryDirectory() as folder:
                print(compare(name, threads, Path(folder)), flush=True)
