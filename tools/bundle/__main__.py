"""Writes fpq-gpu.tar.xz, which needs a driver and PyTorch but no LLVM or network."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from .llvm import link_what_is_used

ROOT = Path(__file__).parents[2]
MAX_BYTES = 48_000_000
BINARIES = [
    "bin/fpq-compile",
    "bin/fpq-opt",
    "bin/fpq-run",
    "emulator/libcuda.so.1",
    "lib/libFPQ.so",
    "python/fpq/_native.abi3.so",
]
# Some tests read the manual and its examples.
SOURCES = ["docs", "test", "tools"]
# ml_dtypes and nanobind have a binary for each.
PYTHON_VERSIONS = ["3.11", "3.12", "3.13", "3.14"]


def add_packages(target: Path) -> None:
    """Adds the packages that may not have come with PyTorch."""

    def install(*arguments: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            pip = sys.executable, "-m", "pip", "install", "-q", "--no-compile"
            subprocess.run([*pip, "--target", folder, *arguments], check=True)
            shutil.copytree(folder, target, dirs_exist_ok=True)

    install("pytest", "pytest-timeout", "pytest-xdist")
    install("--no-deps", "gguf", "safetensors", "tqdm")
    for version in PYTHON_VERSIONS:
        only_wheel = "--no-deps", "--only-binary=:all:", f"--python-version={version}"
        install(*only_wheel, "ml_dtypes==0.7.0", "nanobind-backend")
    subprocess.run(["strip", *target.rglob("*.so")], check=True)


def export_models(bundle: Path) -> None:
    """Writes the modules of `card.tokens` into the bundle, at both of their sizes."""
    paths = os.pathsep.join([str(bundle / "tools"), *sys.path[1:]])
    command = sys.executable, "-B", "-c", "import card.tokens as t; t.write_modules()"
    for sizes in ({}, {"FPQ_REHEARSAL": "1"}):
        subprocess.run(
            command, env=os.environ | sizes | {"PYTHONPATH": paths}, check=True
        )


def fill(bundle: Path, build: Path) -> None:
    for name in SOURCES:
        shutil.copytree(ROOT / name, bundle / name)
    for name in ("README.md", "pyproject.toml"):
        shutil.copy(ROOT / name, bundle)
    shutil.copy(Path(__file__).with_name("run"), bundle)
    export_models(bundle)
    package = bundle / "build" / "python" / "fpq"
    shutil.copytree(ROOT / "python" / "fpq", package)
    (package / "lib").symlink_to("../../lib")
    for name in BINARIES:
        (bundle / "build" / name).parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(
            ["strip", build / name, "-o", bundle / "build" / name], check=True
        )
    print("Linking the parts of LLVM that fpq uses", file=sys.stderr)
    link_what_is_used([build / name for name in BINARIES], bundle / "build" / "lib")
    add_packages(bundle / "packages")


def main(build: Path) -> None:
    with tempfile.TemporaryDirectory(dir=build) as folder:
        fill(Path(folder, "fpq-gpu"), build)
        print("Compressing", file=sys.stderr)
        archive, compress = Path(folder, "fpq-gpu.tar.xz"), "xz -T0 --x86 --lzma2"
        command = "tar", "-C", folder, "-I", compress, "-cf", str(archive), "fpq-gpu"
        subprocess.run(command, check=True)
        size = archive.stat().st_size
        if size > MAX_BYTES:
            raise SystemExit(f"gpu-bundle: {size} bytes is over {MAX_BYTES}")
        print(f"{archive.replace(build / archive.name)}: {size / 1e6:.1f} MB")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
