"""A small stand-in for libMLIR and libLLVM, which with what they need take 300 MB."""

import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path


def read(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def list_symbols(*arguments: str | Path) -> set[str]:
    table = read("nm", "--dynamic", "--format=just-symbols", *arguments)
    return {line.partition("@")[0] for line in table.split()}


def link_what_is_used(binaries: Sequence[Path], folder: Path) -> None:
    """Links what `binaries` use of LLVM's static libraries, under both sonames."""
    libraries = Path(read("llvm-config-22", "--libdir").strip())
    headers = read("objdump", "--private-headers", binaries[0])
    mlir, llvm = re.findall(r"NEEDED +(lib(?:MLIR|LLVM)\S+)", headers)
    version = re.findall(r"LLVM_\S+", headers)[0]
    offered = list_symbols("--defined-only", libraries / mlir, libraries / llvm)
    # What they define too is shared, but must pull in no archive's tool of its own.
    symbols = sorted(offered & list_symbols(*binaries))
    needed = sorted(offered & list_symbols("--undefined-only", *binaries))
    archives = [
        path
        for prefix in ("MLIR", "LLVM", "Polly")
        for path in sorted(libraries.glob(f"lib{prefix}*.a"))
    ]
    with tempfile.NamedTemporaryFile("w") as exports:
        exports.write(f"{version} {{ global: {'; '.join(symbols)}; local: *; }};")
        exports.flush()
        subprocess.run(
            [
                *("clang++-22", "-shared", "-s", "-fuse-ld=lld", "-o", folder / llvm),
                f"-Wl,--gc-sections,--undefined-version,--version-script={exports.name}",
                *(f"-Wl,-u,{symbol}" for symbol in needed),
                *archives,
                *("-l:libz.a", "-l:libzstd.a"),
            ],
            check=True,
        )
    (folder / mlir).symlink_to(llvm)
