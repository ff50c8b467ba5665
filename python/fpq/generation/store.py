"""Compiled models in the cache, each in one file that is mapped to run it.

A file has the executable's image, a JSON description, and a trailer with that
description's size and a checksum of both.
"""

import contextlib
import hashlib
import importlib.metadata
import json
import mmap
import os
import re
import shutil
import struct
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .._errors import Error
from .._objects import get_cache_folder, identify_compiler
from ..checkpoint import Checkpoint

TRAILER = struct.Struct("<QI")
DEFAULT_LIMIT_GIB = 16
ENTRY_NAME = re.compile("[0-9a-f]{64}")
# A process that is killed leaves its scratch folder behind.
SCRATCH_PREFIX, ABANDONED_SECONDS = "fpq-compiling-", 24 * 3600
#: Takes a writer for a model's image and a scratch folder, and returns the description.
Saver = Callable[[Callable[[bytes], None], Path], Any]


def find_version(package: str) -> str | None:
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version(package)
    return None


def get_path(checkpoint: Checkpoint, *options: object) -> Path:
    """Returns the place of what is made of the checkpoint's files, as they are now."""
    files = {path.resolve() for path in checkpoint.list_files() if path.is_file()}
    files.update(Path(__file__).resolve().parents[1].rglob("*.py"))
    stamps = [
        (str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        for path in sorted(files)
        for status in [path.stat()]
    ]
    versions = [*map(find_version, ("torch", "torch-mlir", "transformers"))]
    key = identify_compiler(), versions, stamps, options
    return get_cache_folder() / hashlib.sha256(ascii(key).encode()).hexdigest()


def mark_used(path: Path) -> None:
    with contextlib.suppress(OSError):
        os.utime(path)


def read_limit() -> float:
    """Returns the cache's size in bytes."""
    text = os.environ.get("FPQ_CACHE_GIB") or str(DEFAULT_LIMIT_GIB)
    if not re.fullmatch(r"\d+\.?\d*|\.\d+", text):
        raise Error(f"FPQ_CACHE_GIB must be a number, but is '{text}'")
    return float(text) * (1 << 30)


def trim(newest: Path) -> None:
    """Deletes the entries that were used longest ago, until the rest fit."""
    entries = []
    for path in newest.parent.iterdir():
        # Another process may be deleting them too.
        with contextlib.suppress(OSError):
            status = path.stat()
            age = time.time() - status.st_mtime
            if path.name.startswith(SCRATCH_PREFIX) and age > ABANDONED_SECONDS:
                shutil.rmtree(path)
            elif ENTRY_NAME.fullmatch(path.name):
                entries.append(
                    (path == newest, status.st_mtime_ns, status.st_size, path)
                )
    room = read_limit()
    for is_newest, _, size, path in sorted(entries, reverse=True):
        room -= size
        if room < 0 and not is_newest:
            with contextlib.suppress(OSError):
                path.unlink()


def read(path: Path) -> Any:
    """Returns a model's description, or None if its file is missing or damaged."""
    with (
        contextlib.suppress(OSError, ValueError, struct.error),
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapping,
        memoryview(mapping) as data,
    ):
        size, checksum = TRAILER.unpack_from(data, -TRAILER.size)
        end = len(data) - TRAILER.size
        if zlib.crc32(data[:end], zlib.crc32(path.name.encode())) == checksum:
            mark_used(path)
            return json.loads(mapping[end - size : end])
    return None


def write(path: Path, save: Saver) -> Any:
    """Returns the description."""
    checksum = zlib.crc32(path.name.encode())
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=SCRATCH_PREFIX) as folder:
        with Path(folder, "model").open("wb") as file:

            def append(piece: bytes) -> None:
                nonlocal checksum
                checksum = zlib.crc32(piece, checksum)
                file.write(piece)

            description = save(append, Path(folder))
            text = json.dumps(description).encode()
            append(text)
            file.write(TRAILER.pack(len(text), checksum))
        os.replace(file.name, path)
    trim(path)
    return description


@contextlib.contextmanager
def opening(path: Path, save: Saver) -> Iterator[tuple[Path, Any]]:
    """Gives a model's file and description, which it makes if the cache has none."""
    read_limit()
    with contextlib.ExitStack() as cleanup:
        if (description := read(path)) is None:
            with contextlib.suppress(OSError):
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # With no cache to write to, the model is compiled for this run alone.
            if not os.access(path.parent, os.W_OK | os.X_OK):
                path = Path(
                    cleanup.enter_context(tempfile.TemporaryDirectory()), path.name
                )
            description = write(path, save)
        yield path, description
