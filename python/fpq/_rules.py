"""Which scheme each layer takes."""

import functools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from . import _native
from ._activations import Activations, ActivationsLike
from ._errors import Error, expect
from ._recipe import Choice, Recipe
from ._scheme import Scheme

T = TypeVar("T")
SchemeLike = str | Scheme | None
WeightRules = SchemeLike | Mapping[str, SchemeLike]
ActivationRules = ActivationsLike | Mapping[str, ActivationsLike]
RecipeLike = Recipe | str | os.PathLike[str] | None
W = TypeVar("W", bound=WeightRules)
#: A regular expression, or a list of names as PEFT and llm-compressor take them.
Patterns = str | Sequence[str] | None

#: Stands for the default, in place of a scheme's name.
DEFAULT = "default"

compile_pattern = functools.lru_cache(maxsize=4096)(_native.compile_pattern)


def encode(name: str) -> bytes:
    return name.encode("utf-8", "surrogatepass")


def search(pattern: str, name: str) -> bool:
    """Returns whether a pattern, as docs/accuracy.md defines them, occurs in a name."""
    return compile_pattern(encode(pattern))(encode(name))


def list_patterns(patterns: Patterns) -> dict[str, str]:
    """Returns the regular expression for each pattern.

    In a list, a name matches whole words between dots, and "re:" starts an
    expression that must match from the start.
    """
    if patterns is None or isinstance(patterns, str):
        return {patterns: patterns} if patterns else {}
    expect(patterns, Iterable, "a pattern or a list of names")
    expressions = {}
    for name in patterns:
        expect(name, str, "the name of a layer")
        if name.startswith("re:"):
            expressions[name] = f"^(?:{name.removeprefix('re:')})"
        else:
            expressions[name] = rf"(^|\.){re.escape(name)}($|\.)"
    return expressions


def search_any(patterns: Mapping[str, str], name: str) -> bool:
    return any(search(expression, name) for expression in patterns.values())


def find_key(rules: Iterable[str], name: str) -> str | None:
    """Returns the first pattern that occurs in a name."""
    return next((key for key in rules if search(key, name)), None)


def find_first(rules: Mapping[str, T | None], name: str) -> T | None:
    key = find_key(rules, name)
    return None if key is None else rules[key]


def is_default(weights: WeightRules) -> bool:
    return (
        not isinstance(weights, Mapping) and str(weights or DEFAULT).lower() == DEFAULT
    )


def name_one_scheme(weights: W) -> W | str:
    """Returns `weights`, or in place of the default the scheme of most of its layers.

    Calibrated rounding takes no more of it than that.
    """
    return _native.USUAL_SCHEME if is_default(weights) else weights


class Rules:
    """Patterns are searched in a layer's name. The first that matches decides."""

    def __init__(
        self,
        weights: WeightRules,
        activations: ActivationRules = None,
        scale_rule: str | None = None,
        include: Patterns = None,
        exclude: Patterns = None,
        recipe: RecipeLike = None,
    ) -> None:
        expect(scale_rule, str | None, "the name of a scale rule")
        expect(recipe, Recipe | str | os.PathLike | None, "a recipe, or its file")
        if recipe and (weights or activations or scale_rule):
            raise Error(
                "a recipe takes the place of weights, activations and the scale rule"
            )
        if isinstance(recipe, str | os.PathLike):
            recipe = Recipe.load(recipe)
        self.recipe = recipe or None
        self.index = _native.LayerIndex([*map(encode, recipe.layers if recipe else ())])
        weights = weights if isinstance(weights, Mapping) else {"": weights or DEFAULT}
        #: The patterns that ask for the default.
        self.defaults = {
            key
            for key, name in weights.items()
            if name and is_default(name) and not recipe
        }
        if self.defaults and scale_rule in ("floor", "ceil", "rceil", "even"):
            raise Error(
                f"the scale rule '{scale_rule}' needs a scheme with E8M0 scales, such"
                f" as mxfp4; the default is {_native.USUAL_SCHEME}"
            )
        activations = (
            activations if isinstance(activations, Mapping) else {"": activations}
        )
        for key in (*weights, *activations):
            expect(key, str, "a pattern of layers' names")
        self.weights = {
            key: None
            if scheme in (None, "none")
            else Scheme(str(name_one_scheme(scheme)))
            for key, scheme in weights.items()
        }
        self.activations = {
            key: Activations.get(how) for key, how in activations.items()
        }
        self.scale_rule = scale_rule
        self.include, self.exclude = list_patterns(include), list_patterns(exclude)
        if not self.include and include not in (None, ""):
            raise Error("include names no layer")

    def takes_default(self, name: str) -> bool:
        """Returns whether the layer has the default, of which `choose` knows part."""
        return find_key(self.weights, name) in self.defaults

    def refuses(self, name: str) -> bool:
        """Returns whether a pattern asks that this layer stay in floats."""
        key = find_key(self.weights, name)
        return search_any(self.exclude, name) or bool(key and not self.weights[key])

    def asks_for(self, name: str) -> bool:
        """Returns whether the layer is named, and not merely one of all."""
        if self.recipe:
            return self.index.find(encode(name)) is not None
        keys = filter(None, self.weights)
        return search_any(self.include, name) or any(search(k, name) for k in keys)

    def choose(self, name: str) -> Choice | None:
        scheme = find_first(self.weights, name)
        if not scheme or search_any(self.exclude, name):
            return None
        if self.include and not search_any(self.include, name):
            return None
        if self.recipe:
            entry = self.index.find(encode(name))
            return None if entry is None else self.recipe.layers[entry]
        rule = _native.DEFAULT_SCALE_RULE if self.takes_default(name) else None
        return Choice(
            scheme, find_first(self.activations, name), self.scale_rule or rule
        )

    def verify(self, layers: Iterable[str]) -> None:
        """Refuses a pattern or a recipe's entry that matches no layer."""
        names = list(layers)
        if not names:
            raise Error("found no layer to quantize")
        self.index.verify([*map(encode, names)])
        patterns = {key: key for key in [*self.weights, *self.activations] if key}
        for pattern, expression in (patterns | self.include | self.exclude).items():
            if not any(search(expression, name) for name in names):
                raise Error(
                    f"'{pattern}' matches no layer; their names are like '{names[0]}'"
                )
