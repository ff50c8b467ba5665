"""Compiles for IREE, and runs the result there."""

import subprocess

import numpy as np

from harness import BIN, call, save_inputs


def compile_for_iree(text, folder, *flags):
    process = call("fpq-compile", "-", *flags, "-o", folder / "m.vmfb", text=text)
    assert process.returncode == 0, process.stderr[-3000:]
    return (folder / "m.vmfb").read_bytes()


def run_in_iree(text, inputs, folder, *flags):
    compile_for_iree(text, folder, *flags)
    files = [flag.replace("=", "=@") for flag in save_inputs(folder, inputs)]
    command = BIN / "iree-run-module", "--device=local-task", "--function=main"
    output = f"--module={folder}/m.vmfb", f"--output=@{folder}/y.npy"
    subprocess.run([*command, *files, *output], check=True)
    return np.load(folder / "y.npy")
