"""fpq's own layout: the plain parts of any scheme. docs/checkpoints.md has it."""

import dataclasses
import json
from collections.abc import Iterator
from typing import Any

from .._activations import Activations
from .._config import Config
from .._errors import Error
from .._scheme import Scheme
from .._types import Array, DType
from .entries import Arrays, Entry, assemble

VERSION = 1


def read_tensor(arrays: Arrays, name: str, fields: Config) -> Entry:
    shape, how = fields.require_sizes("shape"), fields.get_section("activations")
    try:
        scheme = Scheme(fields.require("scheme", str))
        names = [f"{name}.{part.name}" for part in scheme.get_parts(shape)]
        recipe = (
            how.get("scheme", str),
            how.get("scale_rule", str),
            how.get("scale", float),
        )
        activations = Activations(recipe[0], *recipe[1:]) if recipe[0] else None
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


def read(arrays: Arrays, config: Config) -> Iterator[Entry]:
    for file in arrays.files:
        if "fpq" not in file.metadata:
            continue
        header = Config.parse(file.name, file.metadata["fpq"])
        if (version := header.require("version", int)) != VERSION:
            raise header.complain(
                f"has version {version} of fpq's layout,"
                f" but this release reads {VERSION}"
            )
        tensors = header.get_section("tensors")
        for name in tensors.fields:
            fields = tensors.get_section(name).fields
            yield read_tensor(
                arrays, name, Config(f"{file.name}: tensor '{name}'", fields)
            )


class Encoder:
    def __init__(self) -> None:
        self.tensors: dict[str, Any] = {}

    @staticmethod
    def adapt(scheme: Scheme, dtype: DType) -> Scheme:
        return scheme

    @staticmethod
    def find_misfit(entry: Entry, scheme: Scheme) -> str | None:
        return None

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
        self.tensors[entry.name] = fields
        parts = zip(
            entry.scheme.get_parts(entry.shape), entry.read().parts, strict=True
        )
        return {f"{entry.name}.{part.name}": array for part, array in parts}

    def take_metadata(self) -> dict[str, str]:
        """Describes the tensors since the last call."""
        tensors, self.tensors = self.tensors, {}
        return {"fpq": json.dumps({"version": VERSION, "tensors": tensors})}

    def get_config(self) -> dict[str, Any]:
        return {"quant_method": "fpq", "version": VERSION}
