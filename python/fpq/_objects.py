"""Compiles a module, through a cache on disk that processes may share."""

import contextlib
import functools
import hashlib
import json
import os
import tempfile
import urllib.parse
import warnings
from collections.abc import Iterable
from pathlib import Path

from . import _native
from ._driver import get_device_name
from ._errors import Remark
from ._once import cache_once

# Past these, a module is mostly weights.
MAX_SOURCE_BYTES, MAX_OBJECT_BYTES = 1 << 20, 16 << 20


def report(remarks: Iterable[str]) -> None:
    for remark in remarks:
        warnings.warn(remark, Remark, stacklevel=2)


def get_cache_folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("FPQ_CACHE_DIR") or Path(caches, "fpq"))


@functools.cache
def identify_compiler() -> str:
    library = Path(_native.__file__).with_name("lib").joinpath("libFPQ.so").stat()
    return f"{library.st_size} {library.st_mtime_ns} {_native.get_processor()}"


def read_entry(path: Path) -> bytes | None:
    """Returns a cache entry, or None if it is missing or damaged."""
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(path.name.encode() + stored[32:]).digest() == stored[:32]:
            return stored[32:]
    return None


def write_entry(path: Path, entry: bytes) -> None:
    """Stores a cache entry. A failure is ignored, since it costs only time."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".tmp") as file:
            file.write(hashlib.sha256(path.name.encode() + entry).digest() + entry)
            file.flush()
            os.replace(file.name, path)


def get_plans_folder(target: str) -> Path:
    # A chip has two names, such as sm_90 and sm_90a.
    key = f"{identify_compiler()} {target.removesuffix('a')}"
    return get_cache_folder() / "plans" / hashlib.sha256(key.encode()).hexdigest()[:32]


def get_plans_path(target: str) -> Path:
    """Returns where `fpq tune` keeps the winners for the current device."""
    device = get_device_name() if target.startswith("sm") else target
    return get_plans_folder(target) / urllib.parse.quote(device, safe=" ")


def read_plans(target: str) -> bytes | None:
    # Until something is tuned, compiling needs no driver.
    return (
        read_entry(get_plans_path(target))
        if get_plans_folder(target).is_dir()
        else None
    )


def attach_plans(module: _native.Module, plans: bytes | None) -> None:
    if plans:
        module.attach_plans(plans, "the tuned plans in the cache")


def compile_cached(source: bytes, target: str) -> tuple[_native.Module, list[str]]:
    """Returns the compiled module, and the remarks that compiling it gave."""
    plans = read_plans(target)
    key = hashlib.sha256(
        f"{identify_compiler()} {target} {plans!r}\n".encode() + source
    )
    path = get_cache_folder() / key.hexdigest()
    if (entry := read_entry(path)) is None:
        lowered = _native.Module(source)
        attach_plans(lowered, plans)
        code = lowered.emit_object(target)
        entry = json.dumps(lowered.get_remarks()).encode() + b"\n" + code
        if len(code) <= MAX_OBJECT_BYTES:
            write_entry(path, entry)
    remarks, _, code = entry.partition(b"\n")
    module = _native.Module(source)
    module.compile(target, code)
    return module, json.loads(remarks)


@cache_once
def load_kernel(text: str, target: str) -> tuple[_native.Module, list[str]]:
    return compile_cached(text.encode(), target)


@cache_once
def get_kernel(text: str, target: str) -> _native.Module:
    kernel, remarks = load_kernel(text, target)
    report(remarks)
    return kernel
