"""The perplexity of each format with plain rounding, for docs/accuracy.md."""

import argparse
import collections
import copy
import functools
import re
import resource
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torchao.prototype.mx_formats.mx_tensor import MXTensor
from torchao.prototype.mx_formats.nvfp4_tensor import (
    NVFP4Tensor,
    per_tensor_amax_to_scale,
)

import fpq.torch
from demo.generate import SMOLLM2
from fpq import _language as language
from fpq._rules import Rules
from fpq.torch.entries import describe
from fpq.torch.layers import get_rows
from fpq.torch.quantization import choose, choose_linear_layers

MODELS = {"GPT-2": "openai-community/gpt2", "SmolLM2-135M": SMOLLM2}
TOKENS, WINDOW, HEAD = 16384, 512, "lm_head"
WEIGHTS = [
    "fp8_row",
    "mxfp8_e4m3",
    "mxfp6_e2m3",
    "nvfp4",
    "mxfp4",
    "nf4",
    "int4",
]
PAIRINGS = [(name, "none") for name in WEIGHTS] + [
    (name, activations)
    for name in ("nvfp4", "mxfp4")
    for activations in ("mxfp8_e4m3", "mxfp6_e2m3", name)
]

MX_ELEMENTS = {
    "mxfp8_e4m3": torch.float8_e4m3fn,
    "mxfp6_e2m3": "fp6_e2m3",
    "mxfp4": torch.float4_e2m1fn_x2,
}

Change = Callable[[Any], Any]
#: The pairing, and the method.
Row = tuple[str, str]


def emulate(x: torch.Tensor, scheme: str) -> torch.Tensor:
    rows = x.reshape(-1, x.shape[-1]).contiguous()
    if scheme == "nvfp4":
        scale = per_tensor_amax_to_scale(rows.abs().max())
        q = NVFP4Tensor.to_nvfp4(rows, per_tensor_scale=scale)
    else:
        q = MXTensor.to_mx(rows, MX_ELEMENTS[scheme], 32)
    values: torch.Tensor = q.dequantize(torch.float32)
    return values.view(x.shape)


def emulate_with_torchao(model: Any, weights: str, activations: str) -> None:
    for name in choose_linear_layers(choose(model, Rules(weights, exclude=HEAD))):
        layer = model.get_submodule(name)
        get_rows(layer).copy_(emulate(get_rows(layer), weights))
        if activations != "none":
            layer.register_forward_pre_hook(lambda _, x: emulate(x[0], activations))


def count_bits(model: Any) -> float:
    """For each weight of the quantized layers."""
    weights = [w for w in model.parameters() if isinstance(w, fpq.torch.Weight)]
    nbytes = sum(entry.nbytes for w in weights for entry in describe("weight", w))
    return float(8 * nbytes / sum(w.numel() for w in weights)) if weights else np.nan


class Study:
    def __init__(self, name: str, arguments: argparse.Namespace) -> None:
        checkpoint = fpq.open_checkpoint(name)
        self.model = fpq.torch.load(checkpoint.path).requires_grad_(False)
        self.test = language.read_windows(checkpoint, arguments.test, TOKENS, WINDOW)
        self.samples = language.read_windows(
            checkpoint, arguments.calibration, TOKENS, WINDOW
        )

    def mix(self, model: Any) -> None:
        layers = fpq.torch.calibrate(self.model, self.samples[:8], exclude=HEAD)
        fpq.torch.quantize_(model, recipe=fpq.mix(layers, 5))

    def list_changes(self) -> Iterator[tuple[Row, Change]]:
        yield ("float", "none"), lambda _: None
        for weights, activations in PAIRINGS:
            schemes: dict[str, Any] = {"weights": weights, "activations": activations}
            name = f"{weights} x {activations.replace('none', 'f32')}"
            quantize = functools.partial(fpq.torch.quantize_, **schemes, exclude=HEAD)
            yield (name, "plain"), quantize
            if weights in (*MX_ELEMENTS, "nvfp4"):
                peer = functools.partial(emulate_with_torchao, **schemes)
                yield (name, "torchao"), peer
        yield ("mixed x f32", "plain"), self.mix

    def measure(self, change: Change) -> dict[str, float]:
        model, start = copy.deepcopy(self.model), time.perf_counter()
        change(model)
        return {
            "seconds": time.perf_counter() - start,
            "bits": count_bits(model),
            "perplexity": fpq.torch.evaluate(model, self.test).perplexity,
        }


def print_table(results: dict[Row, dict[str, dict[str, float]]]) -> None:
    print(f"| Weights x activations | Method | Bits | {' | '.join(MODELS)} |")
    print("|---|---|--:|" + "--:|" * len(MODELS))
    for row, models in results.items():
        bits = max(figures["bits"] for figures in models.values())
        cells = [
            f"{models[name]['perplexity']:.2f}" if name in models else ""
            for name in MODELS
        ]
        cells = [*row, "" if np.isnan(bits) else f"{bits:.2f}", *cells]
        print(f"| {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run accuracy", description=__doc__)
    parser.add_argument("test", type=Path, help="the text to measure on")
    parser.add_argument("calibration", type=Path, help="another, to calibrate on")
    parser.add_argument(
        "--only", default="", help="a pattern for cells, as 'GPT-2 nvfp4 x f32 plain'"
    )
    arguments = parser.parse_args()
    language.require_torch()
    results: dict[Row, dict[str, dict[str, float]]] = collections.defaultdict(dict)
    for model, source in reversed(MODELS.items()):
        study = Study(source, arguments)
        for row, change in study.list_changes():
            if re.search(arguments.only, " ".join([model, *row])):
                results[row][model] = study.measure(change)
                print(model, *row, results[row][model], file=sys.stderr)
    print_table(results)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"Peak memory: {peak / 1e6:.1f} GB", file=sys.stderr)


if __name__ == "__main__":
    main()
