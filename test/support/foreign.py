"""Runs a module on another processor: fpq-compile, a static link, and qemu-user."""

import functools
import io
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from harness import DTYPES, ROOT, call, element_type, optimize

ELEMENTS = {"i8": 1, "i32": 3, "i64": 4, "f16": 5, "bf16": 6, "f32": 7, "f64": 8}


def clang(architecture, *arguments, folder):
    target = f"--target={architecture}-linux-gnu"
    subprocess.run(["clang++-22", target, *arguments], cwd=folder, check=True)


@functools.cache
def build_driver(architecture):
    folder = tempfile.TemporaryDirectory()
    sources = ROOT / "test/support/driver.cpp", *ROOT.glob("lib/Runtime/**/*.cpp")
    clang(architecture, "-c", f"-I{ROOT}/include", *sources, folder=folder.name)
    return folder


def stored_types(types):
    """Returns the rank, or -1 for a scalar, and the dtype of each array."""
    split = optimize(f"func.func private @f({', '.join(types)})", "--fpq-split-tensors")
    return [
        (sizes.count("x"), DTYPES[element]) if element else (-1, np.int64)
        for sizes, element in re.findall(
            r"tensor<((?:[\d?]+x)*)(\w+)>|index|i64", split
        )
    ]


def words(*numbers):
    return np.array(numbers, np.int64).tobytes()


def run(module, folder, architecture, cpu, qemu_cpu):
    flags = f"--triple={architecture}-linux-gnu", f"--cpu={cpu}"
    process = call("fpq-compile", "-", *flags, "-o", folder / "m.o", text=str(module))
    assert process.returncode == 0 and not process.stderr.count("error"), process.stderr
    driver = Path(build_driver(architecture).name).glob("*.o")
    clang(architecture, "-static", "-fuse-ld=lld", "m.o", *driver, folder=folder)

    arguments = stored_types(text.split(": ", 1)[1] for text in module.parameters)
    results = stored_types(mlir_type for _, mlir_type, _ in module.results)
    request = words(len(arguments))
    for (rank, _), array in zip(arguments, module.inputs, strict=True):
        request += words(rank)
        if rank >= 0:
            request += words(ELEMENTS[element_type(array)], *array.shape, array.nbytes)
        request += array.tobytes()
    request += words(len(results))
    request += b"".join(
        words(rank, np.dtype(dtype).itemsize) for rank, dtype in results
    )
    command = f"qemu-{architecture}", "-cpu", qemu_cpu, folder / "a.out"
    reply = io.BytesIO(subprocess.check_output(command, input=request))

    def read(dtype, shape):
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        return np.frombuffer(reply.read(size), dtype).reshape(shape)

    arrays = [read(dtype, read(np.int64, max(rank, 0))) for rank, dtype in results]
    return [a.astype(np.float32) if a.dtype == DTYPES["bf16"] else a for a in arrays]
