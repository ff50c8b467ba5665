"""Writes a checkpoint a shard at a time."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from .._errors import Error
from .._output import (
    MANIFEST,
    FileFormat,
    OutputFile,
    OutputFolder,
    Outputs,
    blaming,
    resolve,
)
from .._types import BF16, Array
from . import companions, compressed_writer, kv_cache, own
from .adaptation import verify_format
from .compressed_fitting import Fitter
from .consumers import Consumers, set_model_dtype
from .entries import Checkpoint, Entry
from .source import DIFFUSERS, INDEX, WHOLE
from .structure import describe

Encoder = own.Encoder | compressed_writer.Encoder
#: Passes the entries on as they are written, and may show how far that is.
Progress = Callable[[Sequence[Entry]], Iterable[Entry]]
# A shard is held in memory until it is written.
SHARD_BYTES = 200 << 20
# These decide what a reader finds in a folder, so none of them may be the user's.
RESERVED = ["config.json", WHOLE, INDEX, DIFFUSERS + WHOLE, DIFFUSERS + INDEX]
ONE_FILE = FileFormat("safetensors", ".safetensors")
FOLDER = FileFormat("a folder of safetensors files")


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


def gather_shards(
    entries: Iterable[Entry], encoder: Encoder, limit: float
) -> Iterator[dict[str, Array]]:
    """Yields the shards one at a time, emptying each before it starts the next."""
    shard: dict[str, Array] = {}
    names: set[str] = set()
    size = 0
    for entry in map(Entry.as_written, entries):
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
        if "__metadata__" in arrays:
            raise Error("safetensors takes no tensor called '__metadata__'")
        if (name := min(names.intersection(arrays), default=None)) is not None:
            raise Error(f"tensor '{name}' would be written twice")
        names.update(arrays)
        shard |= arrays
        size += entry.nbytes
        del arrays
    yield shard


def write_json(path: Path, fields: Mapping[str, Any]) -> None:
    path.write_text(json.dumps(fields, indent=2) + "\n")


def is_companion(name: str) -> bool:
    """Tells the other files of a checkpoint's folder from its weights."""
    shards = [f"{prefix}model-*.safetensors" for prefix in ("", DIFFUSERS)]
    return not companions.matches(name, RESERVED + shards)


class Writer:
    """Writes one `.safetensors` file, or else a folder, as one of `outputs`.

    A bad path is refused here, before the work. What is written is no more
    readable than `source`. compressed-tensors is fitted to vLLM and Transformers, or
    to the one `consumer`.
    """

    def __init__(
        self,
        outputs: Outputs,
        path: Path,
        format: str,
        source: Checkpoint | None = None,
        consumer: str | None = None,
    ) -> None:
        verify_format(format, consumer)
        self.format, self.consumer, self.source = format, consumer, source
        self.encoder: Encoder = own.Encoder()
        #: The quantized tensors that had to be written as floats.
        self.decoded: set[str] = set()
        #: What the safetensors files take, and the tensors in them.
        self.file_bytes = self.tensor_bytes = 0
        self.output: OutputFile | OutputFolder
        if ".safetensors" not in (path.suffix.lower(), resolve(path).suffix.lower()):
            self.output = outputs.open_folder(path, FOLDER, RESERVED)
            self.output.retains = is_companion
        elif format == "fpq":
            self.output = outputs.open_file(path, ONE_FILE)
            self.verify_not_among_shards()
        else:
            raise Error(f"{path}: {format} needs a folder, for its config.json")

    def verify_not_among_shards(self) -> None:
        """Refuses a file that would hide the source's shards, or pass for one."""
        if self.source is None or self.source.origin.file:
            return
        path, read = self.output.destination, self.source.origin.opened
        is_listed = any(file.name in (WHOLE, INDEX) for file in read)
        if path.parent == resolve(self.source.folder) and (
            path.name == WHOLE or not is_listed
        ):
            raise Error(
                f"{self.output.path}: would be read as part of its own source,"
                f" {self.source.path}"
            )

    def add_companion(
        self, name: str, path: Path, sources: Sequence[Path] = ()
    ) -> None:
        """One file has no room for it."""
        if isinstance(self.output, OutputFolder):
            with path.open("rb") as original, blaming(self.output.path):
                staged = self.output.add(name, sources, is_companion=True)
                with staged.open("wb") as copy:
                    shutil.copyfileobj(original, copy)

    def copy_companions(self, source: Checkpoint) -> list[str]:
        """Copies what the model needs, and returns what is left in its folder."""
        root, taken = source.folder, []
        if isinstance(self.output, OutputFolder):
            # Those of an earlier write may belong to another model.
            self.output.retains = lambda _: False
        if not source.has_companions:
            return []
        if isinstance(self.output, OutputFolder):
            source.origin.fetch_companions()
            taken = [*filter(is_companion, companions.find(root))]
        for name in taken:
            folders = [root / folder for folder in Path(name).parents]
            self.add_companion(name, root / name, [root / name, *folders])
        taken += [path.name for path in source.origin.opened] + [MANIFEST]
        if isinstance(self.output, OutputFile):
            taken = [name for name in taken if name != "config.json"]
        ours = self.output.destination, *self.output.staged.parents
        return [
            name
            for name in companions.list_others(root, taken)
            if resolve(root / name) not in ours
        ]

    @property
    def kept(self) -> list[str]:
        """The user's files that stayed in place of a companion, once all is done."""
        return self.output.kept if isinstance(self.output, OutputFolder) else []

    def list_sources(self, *, of_config: bool = False) -> list[Path]:
        """Returns what limits who may read the new weights, or the configuration."""
        if self.source is None:
            return []
        files = self.source.weight_files
        if of_config:
            files = [path for path in self.source.origin.opened if path not in files]
        return [*files, self.source.path] if self.source.path.is_dir() else files

    def write(
        self,
        entries: Iterable[Entry],
        config: Mapping[str, Any],
        progress: Progress | None = None,
    ) -> None:
        """Writes the tensors of the model that `config` describes."""
        if self.format == "compressed-tensors":
            self.write_compressed(list(entries), config, progress or iter)
            return
        entries = progress(list(entries)) if progress else entries
        if isinstance(self.output, OutputFolder):
            self.fill_folder(self.output, entries, config)
            return
        (arrays,) = gather_shards(entries, self.encoder, np.inf)
        self.output.sources = self.list_sources()
        self.write_shard(self.output.staged, arrays)

    def write_compressed(
        self, entries: list[Entry], config: Mapping[str, Any], progress: Progress
    ) -> None:
        assert isinstance(self.output, OutputFolder)
        is_gguf = self.source is not None and self.source.method == "gguf"
        if is_gguf and "model_type" not in config:
            raise Error(
                "vLLM and Transformers need their own names and a config.json, which a"
                " GGUF file lacks; fpq.quantize_checkpoint makes them"
            )
        structure = describe({e.name: e.stored_shape for e in entries}, config)
        consumers = Consumers(structure, config, self.consumer)
        fitter = Fitter(entries, consumers)
        self.encoder = compressed_writer.Encoder(consumers)
        if consumers.is_cast:
            config = set_model_dtype(config, BF16)
        fitted = (piece for entry in progress(entries) for piece in fitter.fit(entry))
        self.fill_folder(self.output, fitted, config)
        self.decoded = set(fitter.reasons)
        fitter.remark()

    def write_shard(self, path: Path, arrays: Mapping[str, Array]) -> None:
        try:
            with blaming(self.output.path):
                write_file(path, arrays, self.encoder.take_metadata())
        except safetensors.SafetensorError as error:
            raise Error(f"{self.output.path}: cannot be written: {error}") from None
        self.file_bytes += path.stat().st_size
        self.tensor_bytes += sum(array.nbytes for array in arrays.values())

    def fill_folder(
        self, folder: OutputFolder, entries: Iterable[Entry], config: Mapping[str, Any]
    ) -> None:
        cache = kv_cache.get_fields(
            config if self.source is None else self.source.config, self.format
        )
        is_guarded = self.format == "fpq" and "model_type" in config
        if is_guarded:
            self.encoder = own.Encoder(has_placeholders=True)
        # A shard's name has their number in it, which is known only at the end.
        shards: dict[Path, list[str]] = {}
        for arrays in gather_shards(entries, self.encoder, SHARD_BYTES):
            path = folder.staged / f".shard-{len(shards)}"
            self.write_shard(path, arrays)
            shards[path] = list(arrays)

        fields = {key: config[key] for key in config if key != "quantization_config"}
        quantization = self.encoder.get_config() | cache
        # Transformers fails at a compressed-tensors configuration with nothing in it.
        if self.format == "fpq" or quantization["config_groups"] or cache:
            fields["quantization_config"] = quantization
        if is_guarded:
            own.add_guard(fields)
        prefix = DIFFUSERS if "_diffusers_version" in config else ""

        # The weights come last, so a folder that a reader takes is complete.
        with blaming(folder.path):
            path = folder.add("config.json", self.list_sources(of_config=True))
            write_json(path, fields)
            sources = self.list_sources()
            listing: dict[str, str] = {}
            for number, (path, tensors) in enumerate(shards.items(), 1):
                name = f"model-{number:05}-of-{len(shards):05}.safetensors"
                name = prefix + (name if len(shards) > 1 else WHOLE)
                path.rename(folder.add(name, sources))
                listing |= dict.fromkeys(tensors, name)
            if len(shards) > 1:
                metadata = {"total_size": self.tensor_bytes}
                index = {"metadata": metadata, "weight_map": listing}
                write_json(folder.add(prefix + INDEX, sources), index)
