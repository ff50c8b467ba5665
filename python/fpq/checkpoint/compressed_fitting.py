"""Fits tensors that are quantized already to what compressed-tensors' loaders read.

Codes are kept wherever they can be, and each change is told in a `Remark`.
"""

import collections
import dataclasses
import functools
import warnings
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from .._activations import Activations
from .._errors import Error, Remark
from .._layers import Role, list_some
from .._native import Span
from .._recipe import Choice
from .._scheme import Scheme
from .._tensor import QuantizedTensor, get_dtype, quantize
from .._types import F32, FLOATS, Array
from .consumers import Consumers
from .entries import ADDITIONS, Entry

LOSSLESS = 'to lose nothing, quantize from the floats with format="compressed-tensors"'
# E4M3 scales change by about 3% when they are rounded again. Far more is underflow.
MAX_CHANGE = 0.1
RECIPROCAL = "compressed-tensors stores the reciprocal of a global scale"
SHARED_DIVISOR = (
    "vLLM and Transformers read the layers that they fuse under one global scale,"
    " so codes are kept and block scales are rounded again"
)
SHARED_SCALE = (
    "vLLM reads an expert's gate and up under one scale, so codes are rounded again"
)
ROUNDED = (
    "Transformers and vLLM hold scales in the model's type,"
    " so codes are kept and scales are rounded to it"
)


def get_format_key(choice: Choice | None) -> tuple[object, ...] | None:
    """Layers with the same key fit in one group of the configuration."""
    if not choice:
        return None
    how = choice.activations
    return choice.weights, how and how.scheme, how and how.scale is None


def widen(group: Iterable[Activations | None]) -> Activations | None:
    """Returns the static scale that covers the others' ranges."""

    def get_range(how: Activations | None) -> float:
        if not how or not how.scale:
            return 0
        return 1 / how.scale if Scheme(how.scheme).outer else how.scale

    return max(group, key=get_range)


def get_exact_scales(q: QuantizedTensor) -> Array:
    """Returns the factor of each block, with the global scale in it."""
    assert q.scales is not None
    scales = q.scales.astype(np.float64)
    if not q.scheme.outer:
        return scales
    outer = q.parts[2].astype(np.float64)[..., None, None]
    exact: Array = scales * outer if q.scheme.outer == "global" else scales / outer
    return exact


def get_divisor(q: QuantizedTensor) -> Array:
    divisor: Array = q.parts[2] if q.scheme.outer == "divisor" else 1 / q.parts[2]
    return np.asarray(divisor, F32)


def slice_matrix(q: QuantizedTensor, expert: int, rows: range) -> QuantizedTensor:
    """Returns some rows of one expert. They must not end inside a tile."""
    scheme = q.scheme.with_global(span=Span.TENSOR)
    height = scheme.block[0] if len(scheme.block) == 2 else 1
    tiles = slice(rows.start // height, rows.stop // height) if height else slice(None)
    parts = [q.parts[0][expert, rows.start : rows.stop]]
    for part in q.parts[1:]:
        if part.ndim == 3:
            parts.append(part[expert, tiles])
        else:
            parts.append(part[expert, ...] if part.ndim else part)
    return QuantizedTensor(scheme, (len(rows), q.shape[-1]), parts)


class Fitter:
    """Decides from all the headers what becomes of each entry."""

    def __init__(self, entries: Sequence[Entry], consumers: Consumers) -> None:
        self.entries, self.consumers = {e.name: e for e in entries}, consumers
        self.places = consumers.structure.places
        self.choices: dict[str, Choice] = {}
        #: Why each of the other quantized tensors is decoded.
        self.reasons: dict[str, str] = {}
        #: The relative change of each tensor, by its cause.
        self.changes: dict[str, dict[str, float]] = collections.defaultdict(dict)
        for entry in entries:
            self.choose(entry)
        self.decode_mixed_groups()
        consumers.settle_dtype(self.choices)
        #: The tensors that share each one's scale, itself among them.
        self.partners: dict[str, tuple[str, ...]] = {}
        for group in consumers.list_scale_groups():
            if all(name in self.choices for name in group):
                self.share_scales(tuple(group))
        self.find_shared_scale = functools.cache(self.read_shared_scale)

    def choose(self, entry: Entry) -> None:
        if entry.hadamard > 1 or entry.name.endswith(ADDITIONS):
            raise Error(
                f"tensor '{entry.name}':"
                " rotation, smoothing and a low-rank branch need fpq's own layout"
            )
        if entry.reordered:
            raise Error(
                f"tensor '{entry.name}': an activation order (g_idx) needs fpq's own"
                " layout, since compressed-tensors no longer reads one"
            )
        if not entry.scheme:
            return
        try:
            choice = self.consumers.find_nearest(
                Choice(entry.scheme, entry.activations)
            )
        except Error as error:
            raise Error(f"tensor '{entry.name}': {error}") from None
        if self.places[entry.name].transposed is None:
            self.places[entry.name].transposed = entry.transposed
        if reason := self.consumers.find_misfit(entry.name, entry.shape, choice):
            self.reasons[entry.name] = reason
        else:
            self.choices[entry.name] = choice

    def decode_mixed_groups(self) -> None:
        for cause, group in self.consumers.list_scheme_groups():
            if len({get_format_key(self.choices.get(name)) for name in group}) > 1:
                for name in filter(self.choices.__contains__, group):
                    del self.choices[name]
                    self.reasons[name] = (
                        f"layers that {cause} with others of another scheme; {LOSSLESS}"
                    )

    def share_scales(self, group: tuple[str, ...]) -> None:
        first = self.choices[group[0]]
        if len({get_format_key(self.choices[name]) for name in group}) > 1:
            return
        how = widen(self.choices[name].activations for name in group)
        shared = first._replace(activations=how)
        # With FP8 activations, vLLM would round the codes again under one scale.
        if first.weights.block == (None, None) and how and self.consumers.vllm:
            scales = {self.entries[name].read().scales.item() for name in group}
            if len(scales) > 1 and self.places[group[0]].role is Role.EXPERTS:
                self.partners |= dict.fromkeys(group, group)
            elif len(scales) > 1:
                shared = shared._replace(
                    weights=first.weights.with_blocks(block=[None])
                )
        elif first.weights.outer:
            self.partners |= dict.fromkeys(group, group)
        self.choices |= dict.fromkeys(group, shared)

    def read_shared_scale(self, group: tuple[str, ...]) -> Array:
        """Returns the scale of the widest tensor, as the layout stores it."""
        tensors = (self.entries[name].read() for name in group)
        if self.choices[group[0]].weights.outer:
            return np.asarray(np.min([get_divisor(q) for q in tensors], axis=0))
        return np.asarray(np.max([q.scales.astype(F32) for q in tensors], axis=0))

    def record(self, cause: str, name: str, old: Array, new: Array) -> None:
        norm = np.linalg.norm(old)
        change = float(np.linalg.norm(new - old) / norm) if norm else 0.0
        if np.isfinite(norm) and not change <= MAX_CHANGE:
            raise Error(
                f"tensor '{name}': {cause}, which would change it by {change:.0%};"
                f" {LOSSLESS}"
            )
        if change > 0:
            self.changes[cause][name] = change

    def rescale(self, entry: Entry, scheme: Scheme) -> QuantizedTensor:
        """Returns the tensor in `scheme`, which differs only in how it holds scales."""
        q: QuantizedTensor = entry.read()
        partners = self.partners.get(entry.name)
        if scheme == q.scheme and not partners:
            return q
        parts, exact = list(q.parts), get_exact_scales(q)
        stored = get_dtype(scheme.scale)
        if scheme.outer:
            cause, parts[2] = RECIPROCAL, get_divisor(q)
            if partners and (self.find_shared_scale(partners) != parts[2]).any():
                cause, parts[2] = SHARED_DIVISOR, self.find_shared_scale(partners)
                parts[1] = (exact * parts[2][..., None, None]).astype(stored)
        elif partners:
            values = q.dequantize()
            result = quantize(values, scheme, scale=self.find_shared_scale(partners))
            self.record(SHARED_SCALE, entry.name, values, result.dequantize())
            return result
        else:
            grid = scheme.get_parts(q.shape)[1].shape
            with np.errstate(over="ignore"):
                cause, parts[1] = ROUNDED, np.broadcast_to(exact, grid).astype(stored)
        result = QuantizedTensor(scheme, q.shape, parts)
        rounded = get_exact_scales(result)
        self.record(cause, entry.name, np.broadcast_to(exact, rounded.shape), rounded)
        return result

    def decode(self, entry: Entry) -> Entry:
        """Returns it as floats of the model's type."""
        dtype = self.consumers.dtype or F32

        def read() -> Array:
            values: Array = entry.read_rows().astype(dtype, copy=False)
            return values.swapaxes(-1, -2) if entry.transposed else values

        nbytes = entry.size * dtype.itemsize
        shape = entry.stored_shape
        return Entry(entry.name, shape, None, dtype, nbytes, read, entry.transposed)

    def unstack(self, entry: Entry) -> Iterator[Entry]:
        """Yields each matrix of each expert, and gives it a place of its own."""
        place, stack = self.places.pop(entry.name), entry.name.rpartition(".")[0]
        experts, rows, _ = entry.row_shape
        step = rows // len(place.projections)
        tensor = entry.read()
        for expert in range(experts):
            for index, projection in enumerate(place.projections):
                span = range(index * step, (index + 1) * step)
                if entry.scheme:
                    matrix = slice_matrix(tensor, expert, span)
                else:
                    matrix = tensor[expert].T if entry.transposed else tensor[expert]
                    matrix = matrix[span.start : span.stop]
                leaf = f"{expert}.{projection}"
                piece = Entry.wrap(f"{stack}.{leaf}.weight", matrix)
                self.places[piece.name] = dataclasses.replace(
                    place,
                    modules=[f"{module}.{leaf}" for module in place.modules],
                    is_converted=not self.consumers.unstacks,
                    projections=[],
                )
                yield dataclasses.replace(piece, activations=entry.activations)

    def fit(self, entry: Entry) -> Iterator[Entry]:
        """Yields what is written for an entry."""
        place, entry = self.places[entry.name], entry.as_written()
        if not entry.scheme and place.transposed is not None:
            entry = dataclasses.replace(entry, transposed=place.transposed)
        if entry.name in self.reasons:
            entry = self.decode(entry)
        elif choice := self.choices.get(entry.name):
            scheme = choice.weights
            if entry.scheme and entry.scheme.per_matrix:
                scheme = scheme.for_each_matrix()
            entry = dataclasses.replace(
                entry,
                scheme=scheme,
                activations=choice.activations,
                read=functools.partial(self.rescale, entry, scheme),
            )
        elif place.is_converted and self.consumers.is_cast and entry.dtype in FLOATS:
            # Transformers does not cast the tensors that it converts.
            entry = self.decode(entry)
        must_unstack = self.consumers.unstacks and self.choices
        if place.projections and (entry.scheme or must_unstack):
            yield from self.unstack(entry)
        else:
            yield entry

    def remark(self) -> None:
        """Tells what was changed, once all is written."""
        decoded = collections.defaultdict(list)
        for name, reason in self.reasons.items():
            decoded[reason].append(name)
        dtype = FLOATS[self.consumers.dtype or F32]
        texts = [
            f"wrote {list_some(names)} as decoded values in {dtype}: {reason}"
            for reason, names in decoded.items()
        ]
        texts += [
            f"{cause}: that changes {list_some([*changes])} by up to"
            f" {100 * max(changes.values()):.2g}% (RMS); {LOSSLESS}"
            for cause, changes in self.changes.items()
        ]
        if self.consumers.is_cast:
            texts.append(
                "the model's dtype is now bfloat16, the only one in which Transformers"
                " runs these schemes; set the consumer to 'vllm' to keep it"
            )
        for text in texts:
            warnings.warn(Remark(text), stacklevel=3)
