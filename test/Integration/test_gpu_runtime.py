"""Whole modules on the GPU, and what the runtime says when it cannot run them."""

import ctypes.util
import os
import re
from pathlib import Path

import numpy as np
import pytest

import gpu
from demo import resources
from harness import (
    DTYPES,
    Module,
    call,
    optimize,
    relative_rms,
    run,
    save_inputs,
)

emulated = pytest.mark.skipif(gpu.DEVICE > 0, reason="needs a made-up device")


def build_llama(activations):
    text = (Path(__file__).parent / "Inputs" / "llama-bf16.mlir").read_text()
    rng = np.random.default_rng(0)
    weights = {
        name: rng.standard_normal(shape) / (8 if len(shape) > 1 else 1)
        for name, shape in resources.find_shapes(text).items()
        if name.endswith("weight")
    }
    weights = {name: w.astype(DTYPES["bf16"]) for name, w in weights.items()}
    options = f"activations={activations} embeddings=true"
    return optimize(resources.attach(text, weights), f"--fpq-quantize={options}")


@pytest.mark.parametrize("chip", gpu.CHIPS)
def test_llama_matches_the_cpu(chip, tmp_path):
    text, tokens = build_llama("none"), [np.arange(13)[None] * 7]
    lowering = call("fpq-opt", f"--fpq-lower-to-nvvm=chip={chip}", text=text)
    assert (lowering.returncode, lowering.stderr) == (0, "")
    assert "fpqGpuDownload" not in lowering.stdout
    (expected,) = run(tmp_path, text, tokens, 1)
    (logits,) = run(tmp_path, text, tokens, 1, f"--target={chip}")
    # A sum beside a tie may round to the other bf16.
    assert relative_rms(logits, expected) < 2**-8


def refuse(chip, env, folder):
    module, x = Module(), np.ones((40, 64), DTYPES["bf16"])
    module.matmul(module.operand(x, None), module.operand(x, "mxfp4"), x[:, :40])
    flags = *save_inputs(folder, module.inputs), f"--output={folder}/y.npy"
    process = call(
        "fpq-run", "-", f"--target={chip}", *flags, text=str(module), env=env
    )
    assert process.returncode == 1 and not (folder / "y.npy").exists()
    assert "LLVM ERROR" not in process.stderr
    return process.stderr


@emulated
@pytest.mark.parametrize(
    ("chip", "device", "memory", "message"),
    [
        ("sm_89", 0, 1 << 30, "no CUDA-capable device"),
        ("sm_75", 70, 1 << 30, "the device is sm_70, which is too old"),
        ("sm_89", 89, 1000, "the GPU has too little memory for 5120 more bytes"),
        ("sm_89", 89, 14000, "the GPU has too little memory"),
        ("sm_89", 86, 1 << 30, "this code is for sm_89, but the device is sm_86"),
        ("sm_90", 89, 1 << 30, "this code is for sm_90a, but the device is sm_89"),
        ("sm_100a", 120, 1 << 30, "code is for sm_100a, but the device is sm_120"),
        ("sm_61", 90, 1 << 30, "chip 'sm_61' is too old"),
        ("sm_9", 90, 1 << 30, "chip 'sm_9' is too old"),
        ("sm_91x", 90, 1 << 30, "unknown chip 'sm_91x'; the known ones are sm_75"),
    ],
)
def test_device_that_does_not_fit(chip, device, memory, message, tmp_path):
    assert message in refuse(chip, gpu.emulating(device, memory=memory), tmp_path)


@pytest.mark.skipif(bool(ctypes.util.find_library("cuda")), reason="has a driver")
def test_no_driver(tmp_path):
    assert "found no NVIDIA driver" in refuse("sm_89", dict(os.environ), tmp_path)


@pytest.mark.assembles
def test_cubin(tmp_path):
    flags = "-", "--target=sm_90a", "--emit=cubin", "-o", tmp_path / "kernels.cubin"
    assert call("fpq-compile", *flags, text=build_llama("none")).returncode == 0
    cubin = flags[-1].read_bytes()
    assert cubin.startswith(b"\x7fELF") and re.search(b"fpq_matmul", cubin)
