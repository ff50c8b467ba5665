"""What AWQ and GPTQ share: their settings, and unsigned codes with zero points."""

import dataclasses
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._config import Config
from .._scheme import Scheme
from .._types import BYTE, Array
from .compressed_tensors import flip_signs
from .entries import Arrays, Entry, assemble, get_scale_type
from .files import Stored
from .source import Folder

METHODS = "awq", "gptq"
# The libraries' own files, which older checkpoints have alone.
CONFIG_FILES = "quantize_config.json", "quant_config.json"
# Other names of each field. The last one that a file has counts.
SYNONYMS = {
    "method": "quant_method",
    "w_bit": "bits",
    "wbits": "bits",
    "q_group_size": "group_size",
    "version": "format",
    "checkpoint_format": "format",
}


def respell(config: Config) -> dict[str, Any]:
    fields = {key: x for key, x in config.fields.items() if x is not None}
    return fields | {name: fields[k] for k, name in SYNONYMS.items() if k in fields}


def find_config(origin: Folder, arrays: Arrays, quantization: Config) -> Config:
    """Adds the library's own file, which goes before `config.json` as it does there."""
    method = quantization.get("quant_method", str)
    # A model that was decoded or converted often still has that file.
    has_codes = any(name.endswith(".qweight") for name in arrays.left)
    if not has_codes or (method and method.lower() not in METHODS):
        return quantization
    configs = map(origin.read_config, CONFIG_FILES)
    own = next((config for config in configs if config.fields), quantization)
    if not (fields := respell(quantization) | respell(own)):
        return quantization
    fields.setdefault("quant_method", "awq" if "zero_point" in fields else "gptq")
    return Config(own.place, fields)


class Settings:
    """The configuration of each layer, under GPTQModel's `dynamic` overrides."""

    def __init__(self, config: Config) -> None:
        if rotation := config.fields.get("rotation"):
            raise config.complain(
                f"fpq does not read GPTQModel's rotation '{rotation}'"
            )
        self.config = config
        self.overrides: list[tuple[re.Pattern[str], Config]] = []
        dynamic = config.get_section("dynamic")
        for rule in dynamic.fields:
            # Such a rule leaves its layers in floats, which their arrays show.
            if rule.startswith("-:"):
                continue
            try:
                pattern = re.compile(rule.removeprefix("+:"))
            except re.error as error:
                fault = f"{rule!r} in 'dynamic' is no regular expression: {error}"
                raise config.complain(fault) from None
            self.overrides.append((pattern, dynamic.get_section(rule)))

    def find(self, layer: str) -> Config:
        """The first rule that matches the start of the name counts."""
        for pattern, override in self.overrides:
            if pattern.match(layer):
                return Config(self.config.place, self.config.fields | respell(override))
        return self.config


class Grouping(NamedTuple):
    """A matrix of codes, in groups along its rows."""

    bits: int
    rows: int
    columns: int
    group_size: int

    @classmethod
    def get(cls, config: Config, bits: int, rows: int, columns: int) -> "Grouping":
        size = config.require("group_size", int)
        if size < 1 and size != -1:
            raise config.complain(f"'group_size' must be positive or -1, but is {size}")
        return cls(bits, rows, columns, columns if size == -1 else min(size, columns))

    @property
    def groups(self) -> int:
        return -(-self.columns // self.group_size)

    def count_words(self, codes: int) -> int:
        return -(-codes * self.bits // 32)


def get_word_counts(codes: Stored) -> tuple[int, int]:
    """Returns the shape of a `qweight`, having checked its type."""
    shape = codes.expect(dtypes=(np.dtype(np.int32),)).get_matrix_shape()
    if 0 in shape:
        raise codes.complain(f"has the shape {shape}, and so holds no codes")
    return shape


def transpose(matrix: Array) -> Array:
    return np.ascontiguousarray(matrix.T)


@dataclasses.dataclass
class Layer:
    """A layer's arrays, each with the function that gives it a row for each output."""

    name: str
    grouping: Grouping
    codes: Stored
    scales: Stored
    zeros: Stored
    #: Gives each row as a little-endian bit stream.
    arrange_codes: Callable[[Array], Array]
    arrange_scales: Callable[[Array], Array]
    #: Gives a byte for each zero point.
    arrange_zeros: Callable[[Array], Array]

    def is_centred(self, zeros: Array) -> bool:
        return bool((self.arrange_zeros(zeros) == 1 << (self.grouping.bits - 1)).all())

    def describe(self, claims_symmetry: bool) -> Entry:
        """Drops zero points that are all in the middle, for a signed scheme.

        The libraries decode with the stored ones whatever the configuration claims,
        so they are checked. Those of a file on the hub are, once they are read.
        """
        bits, rows, columns, group_size = self.grouping
        is_signed = claims_symmetry and (
            self.zeros.file.is_remote or self.is_centred(self.zeros.read())
        )
        block = "*" if group_size == columns else group_size
        levels = f"block = [{block}], scale = {get_scale_type(self.scales)}"
        if is_signed:
            scheme = Scheme(f"<i{bits}, {levels}>")
        else:
            scheme = Scheme(f"<ui{bits}, {levels}, zero_point = i8>")

        def convert(codes: Array, scales: Array, zeros: Array) -> list[Array]:
            data = self.arrange_codes(codes).view(BYTE)[:, : -(-columns * bits // 8)]
            scales = self.arrange_scales(scales)
            if not is_signed:
                return [data, scales, self.arrange_zeros(zeros)]
            if not self.is_centred(zeros):
                raise self.zeros.complain(
                    "is not symmetric, though the configuration says that it is;"
                    " download the checkpoint to read it"
                )
            return [flip_signs(data, bits), scales]

        stored = [self.codes, self.scales, self.zeros]
        return assemble(f"{self.name}.weight", scheme, (rows, columns), stored, convert)
