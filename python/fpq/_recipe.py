"""A scheme for each layer, and the file that holds them."""

import dataclasses
import difflib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from ._config import Config
from ._kernels import Activations
from ._native import Error
from ._scheme import Scheme

VERSION = 1
KEYS = ["weights", "activations", "scale_rule", "activation_scale"]


class Choice(NamedTuple):
    weights: Scheme
    activations: Activations | None = None
    scale_rule: str | None = None


def is_same_layer(first: str, second: str) -> bool:
    """A model and its checkpoint may differ in the words before a name."""
    return f".{first}".endswith(f".{second}") or f".{second}".endswith(f".{first}")


def parse_choice(fields: Config) -> Choice:
    for key in sorted(fields.fields.keys() - KEYS):
        raise fields.complain(
            f"unknown key '{key}'; the known ones are {', '.join(KEYS)}"
        )
    weights, rule = fields.require("weights", str), fields.get("scale_rule", str)
    activations = fields.get("activations", str) or "none"
    scale = fields.get("activation_scale", float)
    try:
        if activations == "none" and scale is not None:
            raise Error("an activation_scale needs activations")
        how = None if activations == "none" else Activations(activations, scale=scale)
        return Choice(Scheme(weights), how, rule)
    except Error as error:
        raise fields.complain(str(error)) from None


def describe_choice(choice: Choice) -> dict[str, Any]:
    how = choice.activations
    values = (
        choice.weights.name,
        how and how.scheme,
        choice.scale_rule,
        how and how.scale,
    )
    return {key: value for key, value in zip(KEYS, values, strict=True) if value}


@dataclasses.dataclass
class Recipe:
    """A layer that it does not name stays in floats."""

    layers: dict[str, Choice]

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Recipe":
        root = Config.parse(os.fspath(path), Path(path).read_bytes())
        if (version := root.require("version", int)) != VERSION:
            raise root.complain(
                f"has version {version}, but this release reads {VERSION}"
            )
        layers = root.get_section("layers")
        if not layers.fields:
            raise root.complain("names no layer")
        return cls(
            {
                name: parse_choice(
                    Config(f"{path}: layer '{name}'", layers.get_section(name).fields)
                )
                for name in layers.fields
            }
        )

    def __str__(self) -> str:
        """Returns the file, with a line for each layer."""
        lines = (
            f"  {json.dumps(name)}: {json.dumps(describe_choice(choice))}"
            for name, choice in self.layers.items()
        )
        return f'{{"version": {VERSION}, "layers": {{\n' + ",\n".join(lines) + "\n}}\n"

    def choose(self, name: str) -> Choice | None:
        alike = (
            choice
            for layer, choice in self.layers.items()
            if is_same_layer(layer, name)
        )
        return self.layers.get(name) or next(alike, None)

    def verify(self, layers: Iterable[str]) -> None:
        names = set(layers)
        for layer in self.layers:
            if layer not in names and not any(
                is_same_layer(layer, name) for name in names
            ):
                (nearest,) = difflib.get_close_matches(layer, names, 1, 0)
                raise Error(
                    f"the recipe's '{layer}' is no layer of the model;"
                    f" the nearest is '{nearest}'"
                )
