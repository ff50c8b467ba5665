"""Quantizes a model, runs it, and prints size, error and speed beside f32."""

import argparse
import json
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from . import resources
from .progress import step

TOKENS = 128
SHORT_NAMES = {
    "gpt2": "openai-community/gpt2",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
}


@dataclass
class Run:
    name: str
    output: resources.Array
    milliseconds: float
    weight_bytes: int = 0


@dataclass
class Workspace:
    """A folder with a float module and its input, and the tools to run it."""

    tools: Path
    folder: Path

    def call(self, tool: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        process = subprocess.run(
            [self.tools / tool, *arguments],
            cwd=self.folder,
            capture_output=True,
            text=True,
            check=False,
        )
        if process.returncode:
            raise SystemExit(f"demo: {tool} failed:\n{process.stderr[-2000:]}")
        return process

    def convert_to_bytecode(self) -> None:
        with step("Converting to bytecode"):
            self.call("fpq-opt", "float.mlir", "--emit-bytecode", "-o", "float.mlirbc")
            (self.folder / "float.mlir").unlink()

    def run(self, name: str, module: str) -> Run:
        with step(f"Compiling and running {name}"):
            files = "--input=input.npy", "--output=output.npy"
            timing = self.call("fpq-run", module, *files, "--benchmark").stdout
        output = np.load(self.folder / "output.npy")
        return Run(name, output, json.loads(timing)["median_ms"])

    def quantize(self, options: str) -> str:
        """Writes quantized.mlirbc, and returns the pass's summary."""
        with step(f'fpq-opt --fpq-quantize="{options}"'):
            output = "--emit-bytecode", "-o", "quantized.mlirbc"
            flag = f"--fpq-quantize={options}"
            remarks = self.call("fpq-opt", "float.mlirbc", flag, *output).stderr
        summary: str = re.findall(r"remark: (quantized \d+ of .*)", remarks)[-1]
        return summary


def prepare_block(workspace: Workspace) -> Run:
    """Writes the built-in block, and returns its run in f32."""
    rng = np.random.default_rng(0)
    text = Path(__file__).with_name("block.mlir").read_text()
    weights = {
        name: rng.standard_normal(shape, np.float32) / np.float32(shape[-1] ** 0.5)
        for name, shape in resources.find_shapes(text).items()
    }
    (workspace.folder / "float.mlir").write_text(resources.attach(text, weights))
    x = rng.standard_normal((TOKENS, 1024), np.float32)
    np.save(workspace.folder / "input.npy", x)
    workspace.convert_to_bytecode()
    return workspace.run("f32", "float.mlirbc")


def prepare_model(workspace: Workspace, name: str) -> Run:
    """Exports a language model, and returns its run in PyTorch."""
    with step(f"Loading {name}"):
        import fpq.torch

        from . import language

        try:
            model = language.load(name)
        except (OSError, ValueError) as error:
            raise SystemExit(f"demo: cannot load {name}: {error}") from None
    with step("Sampling a text from it, and running that in PyTorch"):
        tokens = language.sample(model, TOKENS)
        np.save(workspace.folder / "input.npy", tokens.numpy())
        baseline = Run("f32, in PyTorch", *language.run_eagerly(model, tokens))
    with step("Exporting with torch-mlir"):
        fpq.torch.export(model, tokens, workspace.folder / "float.mlirbc")
    return baseline


def print_table(runs: list[Run]) -> None:
    baseline = runs[0]
    print(f"{'':24}{'weights':>10}{'error':>9}{f'{TOKENS} tokens':>13}{'speed':>8}")
    for run in runs:
        error = np.linalg.norm(run.output - baseline.output)
        print(
            f"{run.name:24}{run.weight_bytes / 1e6:7.1f} MB"
            f"{error / np.linalg.norm(baseline.output):9.1%}"
            f"{run.milliseconds:10.1f} ms"
            f"{baseline.milliseconds / run.milliseconds:7.2f}x"
        )
    print("\nThe error is the output's relative RMS against f32.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run demo", description=__doc__)
    parser.add_argument(
        "model",
        nargs="?",
        help="gpt2, smollm2, or a language model's Hugging Face name or folder;"
        " by default, a built-in transformer block",
    )
    parser.add_argument("--weights", default="mxfp4", help="the weights' scheme")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()

    label = re.sub(r"\W+", "-", Path(arguments.model or "block").name)
    workspace = Workspace(arguments.build / "bin", arguments.build / "demo" / label)
    workspace.folder.mkdir(parents=True, exist_ok=True)
    if arguments.model:
        name = SHORT_NAMES.get(arguments.model, arguments.model)
        runs = [prepare_model(workspace, name)]
    else:
        runs = [prepare_block(workspace)]

    for activations in ("none", "int8"):
        summary = workspace.quantize(
            f"weights={arguments.weights} activations={activations}"
        )
        name = f"{arguments.weights} x {activations.replace('none', 'f32')}"
        runs.append(workspace.run(name, "quantized.mlirbc"))
        if sizes := re.findall(r"(\d+) bytes", summary):
            runs[0].weight_bytes, runs[-1].weight_bytes = map(int, sizes)
    print(f"\n{summary}\n")
    print_table(runs)
    print(f"The modules are in {workspace.folder}.")


if __name__ == "__main__":
    main()
