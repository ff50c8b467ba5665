"""Which scheme each layer takes."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import TypeVar

from ._activations import Activations, ActivationsLike
from ._errors import Error
from ._recipe import Choice, LayerIndex, Recipe
from ._scheme import Scheme

T = TypeVar("T")
SchemeLike = str | Scheme | None
WeightRules = SchemeLike | Mapping[str, SchemeLike]
ActivationRules = ActivationsLike | Mapping[str, ActivationsLike]
RecipeLike = Recipe | str | os.PathLike[str] | None


def search(pattern: str, name: str) -> bool:
    try:
        return bool(re.search(pattern, name))
    except re.error as error:
        raise Error(f"'{pattern}' is no regular expression: {error}") from None


def find_first(rules: Mapping[str, T | None], name: str) -> T | None:
    return next((value for key, value in rules.items() if search(key, name)), None)


class Rules:
    """Patterns are searched in a layer's name. The first that matches decides."""

    def __init__(
        self,
        weights: WeightRules,
        activations: ActivationRules = None,
        scale_rule: str | None = None,
        include: str | None = None,
        exclude: str | None = None,
        recipe: RecipeLike = None,
    ) -> None:
        if recipe and (weights or activations or scale_rule):
            raise Error(
                "a recipe takes the place of weights, activations and the scale rule"
            )
        if isinstance(recipe, str | os.PathLike):
            recipe = Recipe.load(recipe)
        self.recipe = LayerIndex(recipe) if recipe else None
        weights = weights if isinstance(weights, Mapping) else {"": weights or "mxfp4"}
        activations = (
            activations if isinstance(activations, Mapping) else {"": activations}
        )
        self.weights = {
            key: None if scheme in (None, "none") else Scheme(str(scheme))
            for key, scheme in weights.items()
        }
        self.activations = {
            key: Activations.get(how) for key, how in activations.items()
        }
        self.scale_rule, self.include, self.exclude = scale_rule, include, exclude

    def choose(self, name: str) -> Choice | None:
        scheme = find_first(self.weights, name)
        if not scheme or not search(self.include or "", name):
            return None
        if self.exclude and search(self.exclude, name):
            return None
        if self.recipe:
            return self.recipe.choose(name)
        return Choice(scheme, find_first(self.activations, name), self.scale_rule)

    def verify(self, layers: Iterable[str]) -> None:
        """A pattern that matches nothing is most likely misspelt."""
        names = list(layers)
        if not names:
            raise Error("found no layer to quantize")
        if self.recipe:
            self.recipe.verify(names)
        for pattern in filter(
            None, [*self.weights, *self.activations, self.include, self.exclude]
        ):
            if not any(search(pattern, name) for name in names):
                raise Error(
                    f"'{pattern}' matches no layer; their names are like '{names[0]}'"
                )
