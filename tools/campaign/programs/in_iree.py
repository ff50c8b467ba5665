"""Runs a random function as a .vmfb, with IREE's own tool."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

import fpq
from harness import BIN


def run_tool(name, *arguments, text=None):
    command = BIN / name, *arguments
    process = subprocess.run(
        command, input=text, text=True, capture_output=True, check=False
    )
    if process.returncode:
        status = f"{name} ended with status {process.returncode}"
        raise fpq.Error(process.stderr[:1000] or status)


def spell_scalar(value):
    if value.element in ("f16", "bf16"):
        # IREE's functions take these as their bits.
        return np.asarray(value.data).view("i2").item()
    return value.data.item() if value.element[0] == "f" else int(value.data)


def spell_input(value, path):
    if value.shape is None:
        return f"--input={spell_scalar(value)}"
    value.data.tofile(path)
    return f"--input={'x'.join([*map(str, value.data.shape), value.element])}=@{path}"


def run_in_iree(program):
    """Returns each tensor result beside its expected value. Scalars are not saved."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run_tool("fpq-compile", "-", "-o", folder / "m.vmfb", text=program.text)
        flags = ["--device=local-task", "--function=main", f"--module={folder}/m.vmfb"]
        for index, value in enumerate(program.arguments):
            flags.append(spell_input(value, folder / f"in{index}.bin"))
        saved = []
        for index, value in enumerate(program.all_results):
            if value.shape is None:
                flags.append("--output=")
            else:
                saved.append((folder / f"out{index}.bin", value))
                flags.append(f"--output=@{saved[-1][0]}")
        run_tool("iree-run-module", *flags)
        return [
            (np.fromfile(path, value.data.dtype).reshape(value.data.shape), value)
            for path, value in saved
        ]
