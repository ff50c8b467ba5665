"""fpq's own layout: the plain parts of any scheme. docs/checkpoints.md has it."""

import dataclasses
import json
from collections.abc import Iterator, MutableMapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._activations import Activations
from .._config import Config
from .._errors import Error
from .._order import get_order_shape
from .._scheme import Scheme
from .._tensor import QuantizedTensor
from .._types import BYTE, ELEMENTS, Array
from .entries import Arrays, Entry, assemble, describe_floats
from .files import open_safetensors

VERSION = 1
# Transformers skips a quantizer that it does not know, and makes up random weights
# for those that it then misses. Two things make it raise instead. One is an empty
# placeholder under each weight's name, which `ignore_mismatched_sizes` would excuse.
# The other is this fusion, which only recent versions look at.
GUARD = "fpq. To load this model, import fpq.torch first."
# A tensor with an order of columns is stored as two, under these suffixes. A reader
# that knows no order then finds the weight missing, and cannot take it for the whole.
SORTED, ORDER = ".sorted_columns", ".column_order"


def get_stored_name(entry: Entry) -> str:
    """Returns what the names of a quantized tensor's parts start with."""
    return entry.name + SORTED if entry.reordered else entry.name


def add_guard(config: MutableMapping[str, Any]) -> None:
    config["fusion_config"] = (config.get("fusion_config") or {}) | {GUARD: True}


def remove_guard(config: MutableMapping[str, Any]) -> None:
    if isinstance(fusions := config.get("fusion_config"), dict) and GUARD in fusions:
        config["fusion_config"] = {k: v for k, v in fusions.items() if k != GUARD}
        if not config["fusion_config"]:
            del config["fusion_config"]


def read_tensor(arrays: Arrays, name: str, fields: Config) -> Entry:
    shape, how = fields.require_sizes("shape"), fields.get_section("activations")
    try:
        scheme = Scheme(fields.require("scheme", str))
        names = [f"{name}.{part.name}" for part in scheme.get_parts(shape)]
        inputs, rule = how.get("scheme", str), how.get("scale_rule", str)
        scale = how.get("scale", float)
        activations = Activations(inputs, rule, scale) if inputs else None
    except Error as error:
        raise fields.complain(str(error).removeprefix(f"{fields.place}: ")) from None
    hadamard = fields.get("hadamard", int) or 1
    if hadamard < 1 or hadamard.bit_count() > 1 or shape[-1] % hadamard:
        raise fields.complain(f"its rows cannot be rotated in runs of {hadamard}")
    if missing := [part for part in names if part not in arrays.left]:
        raise fields.complain(f"needs '{missing[0]}', which is missing")
    transposed = bool(fields.get("transposed", bool))
    parts = [*map(arrays.left.pop, names)]
    return assemble(
        name,
        scheme,
        shape,
        parts,
        transposed=transposed,
        activations=activations,
        hadamard=hadamard,
    )


def join_order(arrays: Arrays, entry: Entry, fields: Config) -> Entry:
    """Describes the tensor whose sorted columns `entry` holds."""
    name = entry.name.removesuffix(SORTED)
    if not (order := arrays.left.pop(name + ORDER, None)):
        raise fields.complain(f"needs '{name + ORDER}', which is missing")
    if entry.hadamard > 1:
        raise fields.complain("cannot be both rotated and reordered")
    order.expect(get_order_shape(entry.shape), dtypes=(ELEMENTS["i32"],))

    def read() -> QuantizedTensor:
        q: QuantizedTensor = entry.read()
        with order.blamed():
            return q.with_order(order.read())

    nbytes = entry.nbytes + order.nbytes
    return dataclasses.replace(
        entry, name=name, nbytes=nbytes, read=read, reordered=True
    )


def read(arrays: Arrays, config: Config) -> Iterator[Entry]:
    # Transformers gives each shard the metadata of all.
    seen = set()
    for file in arrays.files:
        if "fpq" not in file.metadata or file.metadata["fpq"] in seen:
            continue
        seen.add(file.metadata["fpq"])
        header = Config.parse(file.name, file.metadata["fpq"])
        if (version := header.require("version", int)) != VERSION:
            raise header.complain(
                f"has version {version} of fpq's layout,"
                f" but this release reads {VERSION}"
            )
        tensors = header.get_section("tensors")
        for name in tensors.fields:
            place = f"{file.name}: tensor '{name}'"
            fields = Config(place, tensors.get_section(name).fields)
            entry = read_tensor(arrays, name, fields)
            if name.endswith(SORTED):
                entry = join_order(arrays, entry, fields)
            if entry.name in arrays.left and arrays.left[entry.name].shape == (0,):
                del arrays.left[entry.name]
            yield entry


def read_files(paths: Sequence[Path]) -> dict[str, Entry]:
    """Reads the files that another library's loader has found."""
    arrays = Arrays([*map(open_safetensors, paths)])
    entries = [*read(arrays, Config("", {})), *describe_floats(arrays, {}, "fpq")]
    return {entry.name: entry for entry in entries}


class Encoder:
    def __init__(self, has_placeholders: bool = False) -> None:
        self.tensors: dict[str, Any] = {}
        self.has_placeholders = has_placeholders

    def encode(self, entry: Entry) -> dict[str, Array]:
        if not entry.scheme:
            return {entry.name: entry.read()}
        # Schemes are spelled out, so that a file does not depend on the table of names.
        fields: dict[str, Any] = {"scheme": entry.scheme.spelling, "shape": entry.shape}
        if entry.transposed:
            fields["transposed"] = True
        if entry.hadamard > 1:
            fields["hadamard"] = entry.hadamard
        if how := entry.activations:
            fields["activations"] = dataclasses.asdict(how) | {
                "scheme": Scheme(how.scheme).spelling
            }
        name, q = get_stored_name(entry), entry.read()
        self.tensors[name] = fields
        parts = zip(entry.scheme.get_parts(entry.shape), q.parts, strict=True)
        arrays = {f"{name}.{part.name}": array for part, array in parts}
        if entry.reordered:
            arrays[entry.name + ORDER] = q.order
        if self.has_placeholders:
            arrays[entry.name] = np.empty(0, BYTE)
        return arrays

    def take_metadata(self) -> dict[str, str]:
        """Describes the tensors since the last call."""
        tensors, self.tensors = self.tensors, {}
        return {"fpq": json.dumps({"version": VERSION, "tensors": tensors})}

    def get_config(self) -> dict[str, Any]:
        return {"quant_method": "fpq", "version": VERSION}
