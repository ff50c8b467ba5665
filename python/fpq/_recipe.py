"""A scheme for each layer, and the file that holds them."""

import dataclasses
import json
import os
from typing import Any, NamedTuple

from . import _native
from ._activations import Activations
from ._scheme import Scheme

VERSION = 1


class Choice(NamedTuple):
    weights: Scheme
    activations: Activations | None = None
    scale_rule: str | None = None


def describe_choice(choice: Choice) -> dict[str, Any]:
    how = choice.activations
    fields = {
        "weights": choice.weights.name,
        "activations": how and how.scheme,
        "scale_rule": choice.scale_rule,
        "activation_scale": how and how.scale,
        "activation_scale_rule": how and how.scale_rule,
    }
    return {key: value for key, value in fields.items() if value}


@dataclasses.dataclass
class Recipe:
    """A mixed-precision assignment of a scheme to each layer.

    `mix` makes one, and the option `recipe` of the quantizing functions takes one.
    `str(recipe)` is the JSON text that `Recipe.load` reads.

    Args:
        layers: A dict from layer names to named tuples with the fields `weights`,
            `activations` and `scale_rule`. Any other layer stays in floats.
    """

    layers: dict[str, Choice]

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Recipe":
        """Reads a recipe from a file, and validates it.

        Args:
            path: A JSON file in the format that docs/accuracy.md describes.
        """
        layers, rows = {}, _native.read_recipe(os.fsencode(path))
        for name, weights, inputs, rule, input_rule, scale in rows:
            how = (
                Activations(inputs, input_rule or None, scale or None)
                if inputs
                else None
            )
            layers[name] = Choice(Scheme(weights), how, rule or None)
        return cls(layers)

    def __str__(self) -> str:
        """Returns the file, with a line for each layer."""
        lines = (
            f"  {json.dumps(name)}: {json.dumps(describe_choice(choice))}"
            for name, choice in self.layers.items()
        )
        return f'{{"version": {VERSION}, "layers": {{\n' + ",\n".join(lines) + "\n}}\n"
