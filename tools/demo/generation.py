"""Builds docs/examples/generate.c around a language model, and runs it."""

import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from fpq import Checkpoint, export

SOURCE = Path(__file__).parents[2] / "docs" / "examples" / "generate.c"
LINK = (
    "cc",
    "-O2",
    SOURCE,
    "-I.",
    "-L.",
    "-lmodel",
    "-Wl,-rpath,$ORIGIN",
    "-o",
    "generate",
)


def build(
    tools: Path,
    folder: Path,
    model: Checkpoint,
    options: str,
    context: int = 512,
    kv_cache: str = "f32",
) -> None:
    """Leaves the program, its library and their weights in `folder`."""
    inputs = (
        f"--weights={model.path}",
        f"--quantize={options} embeddings=true remarks=false",
    )
    outputs = "--side-file=model.weights", "-o", "libmodel.so"
    command = [str(tools / "fpq-compile"), "-", *inputs, *outputs]
    module = export.write_module(model, context, kv_cache=kv_cache)
    subprocess.run(command, input=module.encode(), cwd=folder, check=True)
    subprocess.run(LINK, cwd=folder, check=True)


def write_vocabulary(folder: Path, pieces: Iterable[str]) -> None:
    text = "".join(piece.replace("\0", "") + "\0" for piece in pieces)
    (folder / "vocabulary").write_text(text, encoding="utf-8")


def get_command(folder: Path, prompt: Sequence[int], count: int) -> list[str]:
    paths = (folder / name for name in ("generate", "model.weights", "vocabulary"))
    return [*map(str, paths), str(count), *map(str, prompt)]
