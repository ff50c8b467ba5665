"""Names layers in compressed-tensors' `targets` and `ignore`.

Transformers matches them against its own modules. vLLM first renames a plain name
as it does the checkpoint's tensors, but takes a pattern as it is.
"""

import re
from collections.abc import Collection, Iterable

from .._layers import Role
from .consumers import FUSED, Consumers
from .structure import ONE_EXPERT, PROJECTIONS

ALL_EXPERTS = r"re:.*\.experts\.\d+\."
# vLLM may put these into the name of any layer.
VLLM_WORDS = {"model", "language_model", "layers", "mlp", "attn", *FUSED.values()}


class Targets:
    """The largest group targets `Linear`, so all that stays in floats is ignored."""

    def __init__(self, consumers: Consumers, quantized: Iterable[str]) -> None:
        self.consumers, self.places = consumers, consumers.structure.places
        self.quantized = set(quantized)

    @property
    def converts_floats(self) -> bool:
        """Whether Transformers stacks or splits tensors, all of which are floats."""
        converted = {name for name, place in self.places.items() if place.is_converted}
        return bool(converted) and converted.isdisjoint(self.quantized)

    def spell(self, tensors: Collection[str]) -> set[str]:
        """Returns the names of these tensors' layers, in the file and in both."""
        names = {name.removesuffix(".weight") for name in tensors}
        for name in tensors:
            if not self.places[name].is_converted:
                names.update(self.places[name].modules)
        # Not every model tells vLLM's matcher what its fused layers are made of.
        for fused, members in self.consumers.families:
            is_whole = all(member in tensors for member in members)
            if is_whole and not ONE_EXPERT.fullmatch(members[0]):
                names.add(fused)
        return names

    def list_classes(self, tensors: Collection[str]) -> list[str]:
        """Returns the targets of the largest group. In vLLM, a head is no `Linear`."""
        return ["Linear", "lm_head"] if "lm_head.weight" in tensors else ["Linear"]

    def list_names(self, tensors: Iterable[str]) -> list[str]:
        """Returns the targets of a group."""
        members = set(tensors)
        # Transformers finds the scheme of the experts that it stacks by this pattern.
        stacked = {name for name in members if self.places[name].is_converted}
        if stacked and self.consumers.transformers:
            return [*sorted(self.spell(members - stacked)), ALL_EXPERTS]
        return sorted(self.spell(members))

    def list_float_experts(self, floats: Iterable[str]) -> set[str]:
        """vLLM extends `Linear` to experts, and asks for the first of each layer."""
        if not any(self.places[name].role is Role.EXPERTS for name in self.quantized):
            return {ALL_EXPERTS} if floats else set()
        stacks = set()
        for name in floats:
            expert = ONE_EXPERT.fullmatch(name)
            stacks.add(expert["stack"] if expert else name.rpartition(".")[0])
        leaves = {leaf for ways in PROJECTIONS.values() for w in ways for leaf in w}
        names = {f"{stack}.0.{leaf}" for stack in stacks for leaf in leaves}
        return names | {rf"re:{re.escape(stack)}\.\d+\." for stack in stacks}

    def list_ignored(self) -> list[str]:
        floats = {n: p for n, p in self.places.items() if n not in self.quantized}
        roles = Role.LINEAR, Role.ROUTER
        layers = {name for name, place in floats.items() if place.role in roles}
        taken = self.spell(self.quantized)
        linears = self.consumers.structure.linears or []
        names = (self.spell(layers) | {*linears, "lm_head"}) - taken
        if any(floats[name].role is Role.ROUTER for name in layers):
            # A loader may know a router by another name than the file's.
            names.add(r"re:.*\.(router|gate)$")
        experts = [name for name in floats if floats[name].role is Role.EXPERTS]
        patterns = self.list_float_experts(experts)

        # vLLM renames much inside a vision tower, so it is ignored as a whole.
        used = VLLM_WORDS | {word for name in taken for word in name.split(".")}
        towers = [name for name in layers if floats[name].is_tower]
        for name in self.spell(set(towers)):
            words = (w for w in name.split(".") if w not in used and not w.isdigit())
            if word := next(words, None):
                patterns.add(rf"re:(.*\.)?{re.escape(word)}(\.|$)")
        return sorted(names | patterns)
