"""How compiling grows with a model, and the memory that a large one takes."""

import functools
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np

import fpq
from demo import generation
from fpq.checkpoint import Entry

BF16 = np.dtype(ml_dtypes.bfloat16)
PROMPT = [1, 5, 9, 200, 7, 31, 64, 128]
FORWARD = f"""
import fpq.torch, torch
logits = fpq.torch.load("q", dtype=torch.float32)(torch.tensor([{PROMPT}])).logits
print(logits[0, -1].argmax().item())
"""


class Llama(NamedTuple):
    layers: int
    width: int
    hidden: int
    vocabulary: int

    def list_shapes(self) -> dict[str, tuple[int, ...]]:
        d, h = self.width, self.hidden
        layer = {f"self_attn.{name}_proj": (d, d) for name in "qkvo"} | {
            "mlp.gate_proj": (h, d),
            "mlp.up_proj": (h, d),
            "mlp.down_proj": (d, h),
            "input_layernorm": (d,),
            "post_attention_layernorm": (d,),
        }
        table = self.vocabulary, d
        return {"model.embed_tokens": table, "lm_head": table, "model.norm": (d,)} | {
            f"model.layers.{index}.{name}": shape
            for index in range(self.layers)
            for name, shape in layer.items()
        }

    def write(self, folder: Path) -> int:
        """Returns its number of weights, which repeat a pool of random ones."""
        rng = np.random.default_rng(0)
        pool = (rng.standard_normal(1_000_003) / 64).astype(BF16)

        def draw(shape: tuple[int, ...]) -> object:
            if len(shape) == 1:
                return np.ones(shape, BF16)
            return np.resize(np.roll(pool, rng.integers(len(pool))), shape)

        entries = {}
        for name, shape in self.list_shapes().items():
            nbytes, read = 2 * int(np.prod(shape)), functools.partial(draw, shape)
            entries[f"{name}.weight"] = Entry("", shape, None, BF16, nbytes, read)
        config = {
            "model_type": "llama",
            "num_hidden_layers": self.layers,
            "hidden_size": self.width,
            "intermediate_size": self.hidden,
            "num_attention_heads": self.width // 128,
            "vocab_size": self.vocabulary,
        }
        fpq.save(folder, entries, config=config)
        return sum(entry.size for entry in entries.values())


class Cost(NamedTuple):
    seconds: float
    gigabytes: float
    output: str


def measure(folder: Path, *command: str | Path) -> Cost:
    """Returns a command's processor time and peak resident memory."""
    log = folder / "errors"
    with log.open("w") as errors:
        process = subprocess.Popen(
            command, cwd=folder, stdout=subprocess.PIPE, stderr=errors, text=True
        )
    assert process.stdout
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed:\n{log.read_text()}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9, output)


def report_growth(tools: Path, folder: Path) -> None:
    models = {
        "Four layers": Llama(4, 512, 1408, 1024),
        "Ten times the layers": Llama(40, 512, 1408, 1024),
        "Ten times the weights": Llama(4, 1664, 4352, 3200),
    }
    print("| Model | Weights | For the CPU | For sm_90a |\n|---|--:|--:|--:|")
    for name, model in models.items():
        cells = [name, f"{model.write(folder / 'floats') / 1e6:.0f} M"]
        # In a process of its own, since a child's peak memory starts at its parent's.
        export = "export", "floats", "--context=64", "-o", "m.mlir"
        measure(folder, sys.executable, "-m", "fpq", *export)
        for target, activations in (("cpu", "int8"), ("sm_90a", "bf16")):
            command = tools / "fpq-compile", "m.mlir", "--weights=floats", "-o", "m.o"
            quantize = f"--quantize=activations={activations} remarks=false"
            flags = f"--target={target}", quantize, "--side-file=w"
            cost = measure(folder, *command, *flags)
            cells.append(f"{cost.seconds:.1f} s, {cost.gigabytes:.2f} GB")
        print(f"| {' | '.join(cells)} |", flush=True)


def report_large(tools: Path, folder: Path) -> None:
    model = Llama(34, 4096, 11008, 32000)
    print(
        f"| {model.write(folder / 'floats') / 1e9:.2f} billion weights | Seconds | GB |"
    )
    print("|---|--:|--:|")
    generation.write_vocabulary(folder, (f"{i}\n" for i in range(model.vocabulary)))
    command = sys.executable, "-m", "fpq"
    steps: dict[str, tuple[str | Path, ...]] = {
        "fpq quantize": (*command, "quantize", "floats", "--weights=mxfp4", "-o", "q"),
        "PyTorch": (sys.executable, "-c", FORWARD),
        "fpq export": (*command, "export", "q", "--context=64", "-o", "m.mlir"),
        "fpq-compile": (
            *(tools / "fpq-compile", "m.mlir", "--weights=q"),
            *("--side-file=model.weights", "-o", "libmodel.so"),
        ),
        "cc": generation.LINK,
        "C": tuple(generation.get_command(folder, PROMPT, 1)),
    }
    tokens = set()
    for name, step in steps.items():
        cost = measure(folder, *step)
        print(f"| {name} | {cost.seconds:.0f} | {cost.gigabytes:.1f} |", flush=True)
        if name in ("PyTorch", "C"):
            tokens.add(int(cost.output))
    if len(tokens) != 1:
        raise SystemExit(f"PyTorch and C predict different tokens: {tokens}")


def report(build: Path, only: str) -> None:
    for name, part in (("growth", report_growth), ("large", report_large)):
        if re.search(only, name):
            with tempfile.TemporaryDirectory(dir=build) as folder:
                part(build.resolve() / "bin", Path(folder).resolve())
