"""Which of a checkpoint's tensors make each of a model's parameters."""

import collections
import copy
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import ConversionOps, MergeModulelist

from ...._errors import Error
from ....checkpoint import Checkpoint, Entry
from ....checkpoint.entries import stack_entries
from ....export.errors import Unexportable
from ...adapters import is_adapter_key
from ...entries import FUSED, HALVES, name_halves
from ...integrations.conversions import (
    Names,
    find_converter,
    run_converter,
    stack_unknown_experts,
)


class KeepStack(ConversionOps):
    """Stands for `MergeModulelist` where the experts are one tensor already."""

    def convert(self, input_dict: dict[str, Any], *_: Any, **options: Any) -> Any:
        stacks = {pattern: stack for pattern, (stack,) in input_dict.items()}
        merge: Any = MergeModulelist()
        return merge.convert(stacks, **options)


class Binding:
    """Follows Transformers' conversions, so the checkpoint need not be rewritten."""

    def __init__(self, model: Any, checkpoint: Checkpoint) -> None:
        if adapter := next(filter(is_adapter_key, checkpoint), None):
            raise Error(
                f"{checkpoint.path}: '{adapter}' is of an adapter, which"
                " fpq.torch.merge_lora_ must take in first"
            )
        self.model, self.checkpoint = model, checkpoint
        conversions = get_model_conversion_mapping(model)
        names = Names(model, [*conversions, *stack_unknown_experts(model, checkpoint)])
        #: The entries of each parameter, by the converter's pattern that they match.
        self.sources: dict[str, dict[str | None, list[Entry]]] = (
            collections.defaultdict(dict)
        )
        for name, entry in checkpoint.items():
            target, pattern = names.resolve(name)
            self.sources[target].setdefault(pattern, []).append(entry)
        self.sources = {
            target: found
            for target, found in self.sources.items()
            if target in names.state
        } | self.find_halves(names)
        self.converters = {
            target: self.stack_experts(found, names.converters)
            for target, found in self.sources.items()
            if None not in found
        }
        self.entries = {
            entry.name: entry
            for found in self.sources.values()
            for entries in found.values()
            for entry in entries
        }
        state = model.state_dict(keep_vars=True)
        self.shapes = {name: tuple(tensor.shape) for name, tensor in state.items()}
        ties = collections.defaultdict(list)
        for name, tensor in state.items():
            ties[id(tensor)].append(name)
        self.ties = {name: ties[id(tensor)] for name, tensor in state.items()}

    def find_halves(self, names: Names) -> dict[str, dict[str | None, list[Entry]]]:
        """Finds fused experts whose halves are stored apart, with their own scales."""
        found: dict[str, dict[str | None, list[Entry]]] = {}
        for name in self.checkpoint:
            fused = name.removesuffix(HALVES[0]) + FUSED
            halves = name_halves(fused)
            if name == halves[0] and halves[1] in self.checkpoint:
                entries = [self.checkpoint[half] for half in halves]
                found[names.resolve(fused)[0]] = {None: entries}
        return found

    def stack_experts(
        self, found: dict[str | None, list[Entry]], converters: Sequence[Any]
    ) -> Any:
        """Returns the converter, having replaced lists of experts by their stacks."""
        converter = find_converter(converters, str(next(iter(found))))
        first, *others = converter.operations
        if not isinstance(first, MergeModulelist) or first.dim != 0:
            return converter
        for pattern, entries in found.items():
            if not (stack := stack_entries(entries)):
                cause = f"'{entries[0].name}' cannot be stacked with the other experts"
                raise Unexportable(self.checkpoint, cause)
            found[pattern] = [stack]
        stacking = copy.copy(converter)
        stacking.operations = [KeepStack(), *others]
        return stacking

    def convert(self, target: str, stored: Mapping[str, Tensor]) -> dict[str, Tensor]:
        found = self.sources[target]
        if converter := self.converters.get(target):
            inputs = [(str(key), stored[e.name]) for key in found for e in found[key]]
            return run_converter(converter, target, inputs, self.model)
        first, *others = (stored[entry.name] for entry in found[None])
        if not others or not target.endswith(FUSED):
            return {target: first}
        rows = -1 if found[None][0].transposed else -2
        return {target: torch.cat([first, *others], rows)}

    def make_parameters(self, stored: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Takes a tensor for each of `entries`, and leaves out what is missing."""
        made: dict[str, Tensor] = {}
        for target in self.sources:
            made |= self.convert(target, stored)
        parameters = {}
        for name, shape in self.shapes.items():
            source = next((n for n in [name, *self.ties[name]] if n in made), None)
            if source is None:
                continue
            if made[source].shape != shape:
                raise Error(
                    f"{self.checkpoint.path}: tensor '{source}' has the shape"
                    f" {tuple(made[source].shape)}, but the model takes {shape}"
                )
            parameters[name] = made[source]
        return parameters
