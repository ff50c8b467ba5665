"""Transformers' conversions between a checkpoint and its model, on quantized weights.

They rename, stack, fuse and split tensors with PyTorch's ops, which a `Weight` has.
"""

import collections
import copy
import functools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import (
    Concatenate,
    MergeModulelist,
    PrefixChange,
    Transpose,
    WeightConverter,
    WeightRenaming,
    dot_natural_key,
    rename_source_key,
)

from ..._errors import Error, Remark
from ...checkpoint import Entry, own
from ...checkpoint.entries import find_additions
from ...checkpoint.structure import UNSTACKED_MODELS
from ..adapters import is_adapter_key
from ..entries import (
    FUSED,
    HALVES,
    describe_weight,
    name_halves,
    read_tensor,
)
from ..weight import Encoded, Weight

#: What the keys of parts are renamed to, so that Transformers passes them over.
IGNORED = "fpq_part"


def split_kinds(conversions: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """Returns those that only rename, and those that have ops."""
    renamings = [each for each in conversions if isinstance(each, WeightRenaming)]
    converters = [each for each in conversions if isinstance(each, WeightConverter)]
    return renamings, converters


def apply_renamings(name: str, renamings: list[Any]) -> str:
    return rename_source_key(name, renamings, [])[0]


def apply_converters(name: str, converters: list[Any]) -> tuple[str, str | None]:
    return rename_source_key(name, [], converters)


def run_converter(
    converter: Any, name: str, inputs: Sequence[tuple[str, Tensor]], model: Any
) -> dict[str, Tensor]:
    """`inputs` has the source pattern that each tensor matched."""
    converter = copy.deepcopy(converter)
    for pattern, tensor in inputs:
        converter.add_tensor(name, name, pattern, tensor)
    results = converter.convert(name, model=model, config=model.config)
    return {k: v[0] if isinstance(v, list) else v for k, v in results.items()}


def find_converter(converters: Sequence[Any], pattern: str) -> Any:
    """Returns the last converter that matches, as Transformers does."""
    return next(c for c in reversed(converters) if pattern in c.source_patterns)


def list_keys(entry: Entry) -> list[str]:
    """Returns the names of an entry's arrays in fpq's layout, the smallest last."""
    if not entry.scheme:
        return [entry.name]
    parts = sorted(entry.scheme.get_parts(entry.shape), key=lambda part: -part.nbytes)
    keys = [f"{own.get_stored_name(entry)}.{part.name}" for part in parts]
    # The first and the last key stand for the weight, so the order is neither.
    if entry.reordered:
        keys.insert(1, entry.name + own.ORDER)
    return keys


class Names:
    """Finds where Transformers loads a checkpoint's tensors to."""

    def __init__(self, model: Any, conversions: Sequence[Any]) -> None:
        self.prefix = model.base_model_prefix
        self.state = dict.fromkeys(model.state_dict(), True)
        self.renamings, self.converters = split_kinds(conversions)

    def resolve(self, name: str) -> tuple[str, str | None]:
        """Returns a tensor's first parameter, and any converter's pattern for it."""
        found: tuple[str, str | None] = rename_source_key(
            name, self.renamings, self.converters, self.prefix, self.state
        )
        if found[0] not in self.state and name in self.state:
            return name, None
        return found


class Loader(WeightConverter):
    """Goes before the model's converters, and takes all keys of quantized tensors.

    Transformers loads one small array for each, which shows the type and the device
    that it wants. The weight itself comes from fpq's reader.
    """

    def __init__(
        self, model: Any, conversions: Sequence[Any], entries: Mapping[str, Entry]
    ) -> None:
        super().__init__(IGNORED, IGNORED, [Transpose()])  # Its `convert` runs no op.
        self.entries, self.names = entries, Names(model, conversions)
        #: For each parameter, the tensors that make it, with the pattern they matched.
        self.sources: dict[str, list[tuple[str, str | None]]] = {}
        self.claims: dict[str, str] = {}
        self.samples: dict[str, Any] = {}
        self.plan()

    def claim(self, key: str, target: str) -> None:
        self.claims[apply_renamings(key, self.names.renamings)] = target

    def plan(self) -> None:
        members = {name: [entry] for name, entry in self.entries.items()}
        for name, entry in self.entries.items():
            if is_adapter_key(name):
                self.claim(members.pop(name)[0].name, IGNORED)
            elif entry.scheme and name in members:
                for addition in filter(None, find_additions(name, self.entries)):
                    members[name] += members.pop(addition.name)
                fused = name.removesuffix(HALVES[0]) + FUSED
                halves = name_halves(fused)
                is_half = name == halves[0] and halves[1] in members
                if is_half and self.names.resolve(name)[0] not in self.names.state:
                    members[fused] = members.pop(name) + members.pop(halves[1])

        groups = collections.defaultdict(list)
        for name in sorted(members, key=dot_natural_key):
            target, pattern = self.names.resolve(name)
            groups[target].append((name, pattern))
        for target, sources in groups.items():
            entries = [entry for name, _ in sources for entry in members[name]]
            first = next((entry for entry in entries if entry.scheme), None)
            if target not in self.names.state or not first:
                continue
            self.sources[target] = sources
            for entry in entries:
                for key in list_keys(entry):
                    self.claim(key, IGNORED)
                self.claim(entry.name, target if entry.scheme else IGNORED)
            self.claim(list_keys(first)[-1], target)

    def __deepcopy__(self, memo: Any) -> "Loader":
        return self

    def rename_source_key(self, source_key: str) -> tuple[str, str | None]:
        target = self.claims.get(source_key, source_key)
        is_taken = source_key in self.claims and target != IGNORED
        return target, IGNORED if is_taken else None

    def add_tensor(
        self, target_key: str, source_key: str, source_pattern: str, future: Any
    ) -> None:
        self.samples[target_key] = future

    def convert(self, layer_name: str, model: Any = None, *_: Any, **__: Any) -> Any:
        sample = self.samples.pop(layer_name)
        sample = sample() if callable(sample) else sample.result()
        read = functools.partial(read_tensor, entries=self.entries, dtype=sample.dtype)
        sources = self.sources[layer_name]
        name, pattern = sources[0]
        if pattern is None:
            results = {layer_name: read(name)}
        else:
            inputs = [(str(pattern), read(name)) for name, pattern in sources]
            converter = find_converter(self.names.converters, pattern)
            try:
                results = run_converter(converter, layer_name, inputs, model)
            except (RuntimeError, ValueError) as error:
                raise Error(
                    f"'{layer_name}' cannot be made of its parts: {error}"
                ) from None
        return {name: settle(name, w, sample.device) for name, w in results.items()}


def settle(name: str, tensor: Tensor, device: torch.device) -> Tensor:
    """Packs what the conversions have made."""
    if isinstance(tensor, Weight):
        if encoded := tensor.get_encoded():
            packed = encoded.pack(tensor.dtype, device)
            return Weight.wrap(packed, tensor.dtype).as_parameter()
        tensor = tensor.dequantize()
    warnings.warn(
        f"'{name}' is decoded to floats, since the model rearranges it, or joins it"
        " with tensors in other schemes",
        Remark,
        stacklevel=1,
    )
    return tensor.to(device)


def stack_unknown_experts(model: Any, entries: Mapping[str, Entry]) -> list[Any]:
    """Returns converters for Llama 4, whose experts compressed-tensors holds apart."""
    is_apart = any(".experts.0.gate_proj." in name for name in entries)
    if not is_apart or model.config.model_type not in UNSTACKED_MODELS:
        return []
    return [
        WeightConverter(
            [f"experts.*.{half}.weight" for half in HALVES],
            f"experts.{FUSED}",
            [MergeModulelist(), Concatenate(1), Transpose(1, 2)],
        ),
        WeightConverter(
            "experts.*.down_proj.weight",
            "experts.down_proj",
            [MergeModulelist(), Transpose(1, 2)],
        ),
    ]


def list_converted(model: Any, conversions: Sequence[Any]) -> list[str]:
    """Returns the parameters that a checkpoint holds split, joined or rearranged."""
    _, converters = split_kinds([each.reverse_transform() for each in conversions])
    return [
        name for name in model.state_dict() if apply_converters(name, converters)[1]
    ]


def get_conversions(model: Any) -> list[Any]:
    """Returns those that Transformers undoes when it saves the model."""
    if (used := getattr(model, "_weight_conversions", None)) is not None:
        return list(used)
    usual = get_model_conversion_mapping(model, add_legacy=False)
    return [each for each in usual if not isinstance(each, PrefixChange)]


def to_plain(tensor: Tensor) -> Tensor:
    """Unpacks a weight once, before it is cut into many."""
    if isinstance(tensor, Weight) and isinstance(tensor.shared.contents, Encoded):
        plain = tensor.shared.contents.to_plain()
        return Weight.wrap(plain, tensor.dtype, tensor.window)
    return tensor


def revert(
    model: Any, conversions: Sequence[Any], state: Mapping[str, Tensor]
) -> Iterator[tuple[str, Tensor]]:
    """Gives tensors as the model's checkpoints have them, one layer at a time.

    A weight keeps the model's name and form if it would otherwise lose its codes.
    """
    inverses = [each.reverse_transform() for each in conversions[::-1]]
    renamings, converters = split_kinds(inverses)
    groups = collections.defaultdict(list)
    for name in sorted(state, key=dot_natural_key):
        if is_adapter_key(name):
            yield name, state[name]
            continue
        target, pattern = apply_converters(name, converters)
        if pattern is None:
            yield apply_renamings(name, renamings), state[name]
        else:
            groups[target].append((name, pattern))

    for target, sources in groups.items():
        inputs = [(pattern, to_plain(state[name])) for name, pattern in sources]
        converter = find_converter(converters, inputs[0][0])
        results = run_converter(converter, target, inputs, model)
        is_encoded = any(isinstance(w, Weight) and w.get_encoded() for _, w in inputs)
        if is_encoded and not all(
            isinstance(w, Weight) and describe_weight(name, w)
            for name, w in results.items()
        ):
            yield from ((name, state[name]) for name, _ in sources)
        else:
            yield from ((apply_renamings(k, renamings), w) for k, w in results.items())
