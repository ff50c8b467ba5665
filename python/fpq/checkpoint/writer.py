"""Writes a checkpoint a shard at a time, and puts it in place only when it is whole."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from .._native import Error
from .._types import Array
from . import compressed_writer, own
from .entries import Entry
from .source import COMPANIONS, INDEX

Encoder = own.Encoder | compressed_writer.Encoder
FORMATS: dict[str, type[Encoder]] = {
    "fpq": own.Encoder,
    "compressed-tensors": compressed_writer.Encoder,
}
# A shard is held in memory until it is written.
SHARD_BYTES = 200 << 20
# It lists the files that a later write may replace.
MANIFEST = "fpq.files"


def write_file(
    path: Path, arrays: Mapping[str, Array], metadata: dict[str, str]
) -> None:
    dense = {
        name: np.require(array, array.dtype.newbyteorder("="), "C")
        for name, array in arrays.items()
    }
    specs = {
        name: safetensors.TensorSpec(
            dtype=x.dtype.name, shape=x.shape, data_ptr=x.ctypes.data, data_len=x.nbytes
        )
        for name, x in dense.items()
    }
    # The library gives its files to their owner alone.
    path.touch()
    mode = path.stat().st_mode
    safetensors.serialize_file(specs, path, metadata)
    path.chmod(mode)
    with path.open("rb") as file:
        os.fsync(file.fileno())


def gather_shards(
    entries: Iterable[Entry], encoder: Encoder, limit: float
) -> Iterator[dict[str, Array]]:
    """Each shard is emptied before the next is begun."""
    shard: dict[str, Array] = {}
    names: set[str] = set()
    size = 0
    for entry in entries:
        if shard and size + entry.nbytes > limit:
            yield shard
            shard.clear()
            size = 0
        try:
            arrays = encoder.encode(entry)
        except Error as error:
            if f"'{entry.name}'" in str(error):
                raise
            raise Error(f"tensor '{entry.name}': {error}") from None
        for name in arrays.keys() & {"__metadata__"}:
            raise Error(f"safetensors takes no tensor called '{name}'")
        for name in names.intersection(arrays):
            raise Error(f"tensor '{name}' would be written twice")
        names.update(arrays)
        shard |= arrays
        size += entry.nbytes
        del arrays
    yield shard


def write_json(path: Path, fields: Mapping[str, Any]) -> None:
    path.write_text(json.dumps(fields, indent=2) + "\n")


def fill_folder(
    folder: Path, entries: Iterable[Entry], encoder: Encoder, config: Mapping[str, Any]
) -> None:
    shards: list[list[str]] = []
    total = 0
    for shard in gather_shards(entries, encoder, SHARD_BYTES):
        write_file(folder / str(len(shards)), shard, encoder.take_metadata())
        shards.append(list(shard))
        total += sum(array.nbytes for array in shard.values())
    listing: dict[str, str] = {}
    for index, tensors in enumerate(shards):
        place = f"-{index + 1:05}-of-{len(shards):05}" * (len(shards) > 1)
        path = (folder / str(index)).rename(folder / f"model{place}.safetensors")
        listing |= dict.fromkeys(tensors, path.name)
    if len(shards) > 1:
        write_json(
            folder / INDEX, {"metadata": {"total_size": total}, "weight_map": listing}
        )
    write_json(
        folder / "config.json", {**config, "quantization_config": encoder.get_config()}
    )


def copy_companions(source: Path, folder: Path) -> None:
    for path in (path for pattern in COMPANIONS for path in source.glob(pattern)):
        describes_weights = path.name in (
            "config.json",
            "hf_quant_config.json",
        ) or path.name.endswith(".index.json")
        if path.is_file() and not describes_weights and not path.name.startswith("."):
            shutil.copyfile(path, folder / path.name)


def verify_replaceable(path: Path) -> None:
    if not path.exists() or path.suffix == ".safetensors":
        return
    if not path.is_dir():
        raise Error(
            f"{path}: is a file,"
            " but the name of a checkpoint in one file ends in .safetensors"
        )
    manifest = path / MANIFEST
    written = (
        [MANIFEST, *manifest.read_text().splitlines()] if manifest.exists() else []
    )
    for other in sorted(set(os.listdir(path)).difference(written)):
        raise Error(
            f"{path}: holds {other}, which fpq did not write; choose a new folder"
        )


def replace_folder(new: Path, path: Path) -> None:
    if not path.exists() or not os.listdir(path):
        new.rename(path)
        return
    # If the process dies between these, the old one is whole under this name.
    old = Path(tempfile.mkdtemp(prefix=f"{path.name}.old-", dir=path.parent))
    try:
        path.rename(old)
        new.rename(path)
    finally:
        if path.exists():
            shutil.rmtree(old)
        else:
            old.rename(path)


def write(
    path: Path,
    entries: Iterable[Entry],
    format: str,
    config: Mapping[str, Any],
    companions: Iterable[Path] = (),
) -> None:
    """`companions` are folders whose tokenizer and the like are copied."""
    if format not in FORMATS:
        raise Error(f"unknown format '{format}'; fpq writes {' and '.join(FORMATS)}")
    path, encoder = Path(os.path.realpath(path.expanduser())), FORMATS[format]()
    is_file = path.suffix == ".safetensors"
    if is_file and format != "fpq":
        raise Error(f"{path}: {format} needs a folder, for its config.json")
    verify_replaceable(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(
        prefix=f".{path.name}.tmp-", dir=path.parent
    ) as scratch:
        new = Path(scratch, "new")
        try:
            if is_file:
                (arrays,) = gather_shards(entries, encoder, np.inf)
                write_file(new, arrays, encoder.take_metadata())
                new.replace(path)
                return
            new.mkdir()
            fill_folder(new, entries, encoder, config)
        except safetensors.SafetensorError as error:
            raise Error(f"{path}: cannot be written: {error}") from None
        for folder in companions:
            copy_companions(folder, new)
        (new / MANIFEST).write_text(
            "".join(f"{name}\n" for name in sorted(os.listdir(new)))
        )
        replace_folder(new, path)
