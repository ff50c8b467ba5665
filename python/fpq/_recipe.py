"""A scheme for each layer, and the file that holds them."""

import collections
import dataclasses
import difflib
import json
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from ._activations import Activations
from ._config import Config
from ._errors import Error
from ._scheme import Scheme

VERSION = 1
KEYS = ["weights", "activations", "scale_rule", "activation_scale"]
MAX_NAME_BYTES = 1024


class Choice(NamedTuple):
    weights: Scheme
    activations: Activations | None = None
    scale_rule: str | None = None


def list_endings(name: str) -> list[str]:
    """A model and its checkpoint may differ in the words before a name."""
    words = name.split(".")
    return [".".join(words[first:]) for first in range(len(words))]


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
        root = Config.load(Path(path))
        if (version := root.require("version", int)) != VERSION:
            raise root.complain(
                f"has version {version}, but this release reads {VERSION}"
            )
        layers = root.get_section("layers")
        if not layers.fields:
            raise root.complain("names no layer")
        if max(map(len, layers.fields)) > MAX_NAME_BYTES:
            raise root.complain(
                f"has a name longer than the limit of {MAX_NAME_BYTES} bytes"
            )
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


class LayerIndex:
    """Finds the layers of a recipe that name one of a model's."""

    def __init__(self, recipe: Recipe) -> None:
        self.layers = recipe.layers
        self.longer_names = collections.defaultdict(list)
        for name in sorted(self.layers):
            for ending in list_endings(name)[1:]:
                self.longer_names[ending].append(name)

    def find(self, name: str) -> list[str]:
        """The closest comes first."""
        names = name, *self.longer_names.get(name, []), *list_endings(name)[1:]
        return [each for each in names if each in self.layers]

    def choose(self, name: str) -> Choice | None:
        return next(map(self.layers.get, self.find(name)), None)

    def verify(self, names: Collection[str]) -> None:
        used = {layer for name in names for layer in self.find(name)}
        for layer in sorted(self.layers.keys() - used):
            (nearest,) = difflib.get_close_matches(layer, names, 1, 0)
            raise Error(
                f"the recipe's '{layer}' is no layer of the model;"
                f" the nearest is '{nearest}'"
            )
