"""What calibration wins back on SmolLM2-135M, for docs/accuracy.md."""

import argparse
import contextlib
import copy
import dataclasses
import functools
import re
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

import fpq.torch
from demo.generate import SMOLLM2
from fpq import _language as language
from fpq._recipe import Choice
from fpq.torch import Method

TOKENS, SHORT_TOKENS, WINDOW = 16384, 4096, 512
PAIRINGS = ("nvfp4", None), ("mxfp4", None), ("nvfp4", "nvfp4"), ("mxfp4", "mxfp4")
# The methods are compared on two blocks, since the whole model takes too long.
SOME_BLOCKS = r"layers\.1[23]\."

#: Returns a quantized model.
Quantize = Callable[[], Any]


class Study:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments, self.checkpoint = arguments, fpq.open_checkpoint(SMOLLM2)
        self.model = fpq.torch.load(self.checkpoint.path).requires_grad_(False)
        read = functools.partial(language.read_windows, self.checkpoint, window=WINDOW)
        self.samples = read(arguments.calibration, TOKENS)
        self.texts = read(arguments.test, TOKENS), read(arguments.other, SHORT_TOKENS)

    def round_plainly(self, weights: str, activations: str | None) -> Any:
        return fpq.torch.quantize_(copy.deepcopy(self.model), weights, activations)

    def run_command(self, weights: str, activations: str | None) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            fpq.quantize_checkpoint(
                self.checkpoint.path,
                folder,
                weights=weights,
                activations=activations,
                calibration=self.arguments.calibration,
            )
            return fpq.torch.load(folder, activations="stored")

    def run_auto_round(self, weights: str) -> Any:
        """Returns a float model that holds the values of AutoRound's weights."""
        from auto_round import AutoRound

        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            model, _ = AutoRound(
                copy.deepcopy(self.model),
                language.load_tokenizer(self.checkpoint),
                scheme=weights.upper(),
                act_bits=16,
                act_data_type="fp",
                dataset=self.samples,
                nsamples=len(self.samples),
                seqlen=WINDOW,
                batch_size=self.arguments.batch,
                iters=self.arguments.iterations,
                device_map="cpu",
                low_cpu_mem_usage=False,
                enable_torch_compile=False,
            ).quantize()
        result = copy.deepcopy(self.model)
        for name, layer in result.model.layers.named_modules(prefix="model.layers"):
            if isinstance(layer, torch.nn.Linear):
                layer.weight.copy_(model.get_submodule(name).weight.detach())
        return result

    def list_pairings(self) -> Iterator[tuple[str, Quantize]]:
        for pair in PAIRINGS:
            weights, activations = pair
            name = f"{weights} x {activations or 'f32'}"
            yield f"{name} | plain", functools.partial(self.round_plainly, *pair)
            yield f"{name} | calibrated", functools.partial(self.run_command, *pair)
            if not activations:
                yield (
                    f"{name} | AutoRound",
                    functools.partial(self.run_auto_round, weights),
                )

    def compare_method(self, choice: Choice, method: Method) -> float:
        """Returns the KL divergence, with only some blocks quantized."""
        model = fpq.torch.refine_(
            copy.deepcopy(self.model),
            self.samples,
            choice.weights,
            choice.activations,
            method=method,
            include=SOME_BLOCKS,
        )
        windows = self.texts[0][: SHORT_TOKENS // WINDOW]
        return fpq.torch.evaluate(model, windows, self.model).kl_divergence or 0

    def measure(self, quantize: Quantize) -> str:
        start = time.perf_counter()
        model = quantize()
        minutes = (time.perf_counter() - start) / 60
        test, other = (fpq.torch.evaluate(model, t, self.model) for t in self.texts)
        return (
            f"{test.perplexity:.2f} | {test.kl_divergence:.4f}"
            f" | {other.kl_divergence:.4f} | {minutes:.1f}"
        )


def list_methods(choice: Choice) -> dict[str, Method]:
    """Tuning takes the longest, so the others are left out in turn without it."""
    best = Method.get_best(choice)
    untuned = dataclasses.replace(best, epochs=0)
    methods = {"plain": Method(), "all": best, "no tuning": untuned}
    for part, off in dataclasses.asdict(Method()).items():
        if getattr(untuned, part) != off:
            methods[f"no tuning, no {part}"] = dataclasses.replace(
                untuned, **{part: off}
            )
    return methods


def print_methods(study: Study, only: str) -> None:
    print("| Weights x activations | Method | KL |\n|---|---|--:|")
    for weights, activations in PAIRINGS:
        choice = Choice(fpq.Scheme(weights), fpq.Activations.get(activations))
        for label, method in list_methods(choice).items():
            row = f"{weights} x {activations or 'f32'} | {label}"
            if re.search(only, row):
                print(
                    f"| {row} | {study.compare_method(choice, method):.5f} |",
                    flush=True,
                )


def print_pairings(study: Study, only: str) -> None:
    print("| Weights x activations | Method | Perplexity | KL | Other KL | Minutes |")
    print("|---|---|--:|--:|--:|--:|")
    for row, quantize in study.list_pairings():
        if re.search(only, row):
            print(f"| {row} | {study.measure(quantize)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run calibration", description=__doc__)
    parser.add_argument("test", type=Path, help="the text to measure on")
    parser.add_argument("calibration", type=Path, help="another, to calibrate on")
    parser.add_argument("other", type=Path, help="a text of another kind to measure on")
    parser.add_argument(
        "--methods", action="store_true", help="leave out each method, on two blocks"
    )
    parser.add_argument(
        "--only", default="", help="a pattern for rows, as 'nvfp4.*plain'"
    )
    parser.add_argument(
        "--iterations", type=int, default=200, help="AutoRound's steps for each block"
    )
    parser.add_argument("--batch", type=int, default=1, help="its windows in a step")
    arguments = parser.parse_args()
    language.require_torch()
    print_table = print_methods if arguments.methods else print_pairings
    print_table(Study(arguments), arguments.only)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"\nPeak memory: {peak / 1e6:.1f} GB")


if __name__ == "__main__":
    main()
