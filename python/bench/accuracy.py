"""The tables of docs/accuracy.md: perplexity by format, and what wins it back."""

import argparse
import copy
import functools
import random
import re
import resource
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
from fpq._rules import Rules
from fpq.cli import language
from fpq.torch.swap import choose_linear_layers, get_rows

MODELS = {"gpt2": "openai-community/gpt2", "smollm2": SMOLLM2}
TOKENS, WINDOW, HEAD = 16384, 512, "lm_head"
WEIGHTS = [
    "fp8_row",
    "mxfp8_e4m3",
    "mxfp6_e2m3",
    "nvfp4",
    "mxfp4",
    "nf4",
    "int4",
    "e2m1",
]
PAIRINGS = [(name, "none") for name in WEIGHTS] + [
    (name, activations)
    for name in ("nvfp4", "mxfp4")
    for activations in ("mxfp8_e4m3", "mxfp6_e2m3", name)
]
REFINED = [
    (name, activations) for name in ("nvfp4", "mxfp4") for activations in ("none", name)
]

Change = Callable[[Any], Any]


def emulate(x: torch.Tensor, scheme: str) -> torch.Tensor:
    rows = x.reshape(-1, x.shape[-1]).contiguous()
    if scheme == "mxfp4":
        q = MXTensor.to_mx(rows, torch.float4_e2m1fn_x2, 32)
    else:
        q = NVFP4Tensor.to_nvfp4(
            rows, per_tensor_scale=per_tensor_amax_to_scale(rows.abs().max())
        )
    return q.dequantize(torch.float32).view(x.shape)


def emulate_with_torchao(model: Any, weights: str, activations: str) -> None:
    for name in choose_linear_layers(model, Rules(weights, exclude=HEAD)):
        layer = model.get_submodule(name)
        get_rows(layer).copy_(emulate(get_rows(layer), weights))
        if activations != "none":
            layer.register_forward_pre_hook(lambda _, x: emulate(x[0], activations))


def count_bits(model: Any) -> float:
    """For each weight of the quantized layers, with any branch."""
    layers = [layer for layer in model.modules() if isinstance(layer, fpq.torch.Linear)]
    parts = (w for layer in layers for w in layer.children())
    nbytes = sum(w.scheme.count_bytes(w.shape) for w in parts)
    nbytes += sum(
        2 * layer.in_features for layer in layers if layer.smoothing is not None
    )
    return (
        float(8 * nbytes / sum(layer.weight.shape.numel() for layer in layers))
        if layers
        else np.nan
    )


class Study:
    def __init__(self, name: str, arguments: argparse.Namespace) -> None:
        checkpoint = fpq.open_checkpoint(name)
        self.model, self.rank = (
            fpq.torch.load(checkpoint.path).requires_grad_(False),
            arguments.rank,
        )
        self.test = language.read_windows(checkpoint, arguments.test, TOKENS, WINDOW)
        self.samples = language.read_windows(
            checkpoint, arguments.calibration, TOKENS, WINDOW
        )

    @functools.cached_property
    def layers(self) -> dict[str, fpq.Sensitivity]:
        return fpq.torch.calibrate(self.model, self.samples[:8], exclude=HEAD)

    def mix(self, model: Any, seed: int | None = None) -> None:
        """With a seed, layers of the same shape trade their schemes at random."""
        recipe = fpq.mix(self.layers, 5)
        for shape in (
            {layer.shape for layer in self.layers.values()} if seed is not None else ()
        ):
            names = [
                name for name, layer in self.layers.items() if layer.shape == shape
            ]
            choices = [recipe.layers[name] for name in names]
            random.Random(f"{seed} {shape}").shuffle(choices)
            recipe.layers |= zip(names, choices, strict=True)
        fpq.torch.quantize_(model, recipe=recipe)

    def list_changes(self) -> Iterator[tuple[str, Change]]:
        yield "float", lambda _: None
        for weights, activations in PAIRINGS:
            schemes: dict[str, Any] = {"weights": weights, "activations": activations}
            name = f"{weights} x {activations}"
            yield (
                f"plain {name}",
                functools.partial(fpq.torch.quantize_, **schemes, exclude=HEAD),
            )
            if (weights, activations) in REFINED:
                yield (
                    f"torchao {name}",
                    functools.partial(emulate_with_torchao, **schemes),
                )
                yield (
                    f"refined {name}",
                    functools.partial(
                        fpq.torch.refine_,
                        samples=self.samples,
                        **schemes,
                        exclude=HEAD,
                        rank=self.rank,
                    ),
                )
        yield "mixed", self.mix
        for seed in range(5):
            yield f"shuffled {seed}", functools.partial(self.mix, seed=seed)

    def measure(self, change: Change) -> str:
        model, start = copy.deepcopy(self.model), time.perf_counter()
        change(model)
        seconds = time.perf_counter() - start
        perplexity = fpq.torch.evaluate(model, self.test).perplexity
        return f"{count_bits(model):.2f} | {perplexity:.3f} | {seconds:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run accuracy", description=__doc__)
    parser.add_argument("test", type=Path, help="the text to measure on")
    parser.add_argument("calibration", type=Path, help="another, to calibrate on")
    parser.add_argument(
        "--only", default="", help="a pattern for rows, as 'gpt2 plain'"
    )
    parser.add_argument(
        "--rank", type=int, default=0, help="of the refined rows' branches"
    )
    arguments = parser.parse_args()
    language.require_torch()
    print(
        "| Model and method | Bits | Perplexity | Seconds to quantize"
        " |\n|---|--:|--:|--:|"
    )
    for model, source in MODELS.items():
        study = Study(source, arguments)
        for name, change in study.list_changes():
            if re.search(arguments.only, f"{model} {name}"):
                print(f"| {model} {name} | {study.measure(change)} |", flush=True)
    print(
        "Peak memory:"
        f" {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB"
    )


if __name__ == "__main__":
    main()
